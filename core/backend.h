// What the engine needs from a device: memory, and kernels.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reel/core/op.h"

namespace reel {

class CachingAllocator;

/// The memory for one run of a kernel.
struct Buffers {
  const void* const* inputs;
  void* const* outputs;
  void* scratch;

  template <class T>
  const T* input(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T>
  T* output(size_t i) const {
    return static_cast<T*>(outputs[i]);
  }
};

/// An op made ready for fixed shapes, strides and attributes. One thread at a time may run it.
struct Kernel {
  std::function<void(const Buffers&)> run;
  size_t scratch_bytes = 0;

  /// An estimate of the memory that the kernel itself holds, such as generated code. It bounds the plan cache.
  size_t footprint = 0;

  /// For the log: which implementation was chosen.
  std::string implementation = {};
};

/// What a kernel is prepared for. The kernel may change the strides and the dtype of any spec to the ones that it
/// works on: the engine then converts the inputs before it, and converts the outputs back to their dtype after it.
struct KernelRequest {
  const Op& op;
  const Attrs& attrs;
  Specs inputs;
  Specs outputs;

  /// The op's, and for a fused loop also those of the ops in it.
  std::string name() const;
};

/// "add(f32[3], f32[3]) on cpu".
std::string format_as(const KernelRequest& request);

/// Hands out parts of a kernel's scratch memory.
inline size_t reserve_scratch(size_t& total, size_t bytes) {
  return std::exchange(total, total + (bytes + 63) / 64 * 64);
}

/// One block of memory that a compiled graph is given in each run: an input, an output, or both at once.
struct GraphBuffer {
  size_t bytes;  ///< 0 if the graph does not touch it.
  std::optional<size_t> input = {};
  std::optional<size_t> output = {};
};

/// One of the kernels that Backend::join joins, and where its buffers start among those of them all.
struct JoinedPart {
  Kernel kernel;
  size_t first_input;
  size_t first_output;
};

/// For each of a list of actions, the earlier ones that it has to wait for.
using Prerequisites = std::vector<std::vector<size_t>>;

/// A device may run its kernels after `run` has returned, but it runs them in order, whichever threads they came from.
/// The defaults are for a device whose memory is the host's, and whose kernels are done when they return.
class Backend {
 public:
  virtual CachingAllocator& allocator() = 0;

  /// The size of the device's memory in bytes.
  virtual size_t capacity() const = 0;

  /// A kernel for a request with at least one non-empty output. Its `run` is empty if the device has none.
  virtual Kernel prepare(KernelRequest& request) = 0;

  /// The same from a user's source code, on row-major tensors; see CustomOp. The default is for a device that takes
  /// none.
  virtual Kernel prepare_source(KernelRequest& /*request*/, const std::string& /*source*/) { return {}; }

  /// Whether a fused loop on this device can hold `op`, with its last operand and its result of these dtypes.
  virtual bool can_fuse(const Op& op, DType operand, DType result) const = 0;

  /// A kernel that copies between any two layouts and dtypes of one shape. It needs no scratch memory.
  virtual Kernel prepare_copy(const TensorSpec& from, const TensorSpec& to) = 0;

  /// Waits for all kernels, and throws the first error that one of them met since the last call.
  virtual void synchronize() {}

  /// Copies bytes to this device from another, or the other way. The host's memory is done with on return, and a copy
  /// to it synchronizes.
  virtual void transfer(Device from, const void* source, Device to, void* destination, size_t bytes);

  /// The bool at an address on this device, after all kernels so far.
  virtual bool holds(const void* flag) { return *static_cast<const bool*>(flag); }

  /// Control flow on such a bool. An action only runs kernels, and runs the same ones in every call.
  using Action = std::function<void()>;
  virtual void run_either(const void* flag, const Action& if_true, const Action& if_false);
  virtual void run_while(const void* flag, const Action& body);

  /// Runs numbered actions in order, or side by side as far as their prerequisites allow. Later kernels wait for all.
  virtual void run_side_by_side(const Prerequisites& prerequisites, const std::function<void(size_t)>& action);

  /// Kernels of one kind that do not depend on each other can be joined, and then take fewer launches. A kernel of no
  /// kind, which is null, cannot.
  virtual const void* kind_of(const Kernel& /*kernel*/) const { return nullptr; }
  virtual Kernel join(const std::vector<JoinedPart>& /*parts*/) { return {}; }

  /// Runs an action. The result waits for its kernels, and says when they ran, in seconds of the steady clock.
  struct Interval {
    double start, duration;
  };
  virtual std::function<Interval()> timed(const Action& action);

  /// The kernel of a whole graph, in the form that is cheapest to run many times with the same scratch memory.
  virtual Kernel for_replay(Kernel graph, const std::vector<GraphBuffer>& /*buffers*/) { return graph; }

 protected:
  ~Backend() = default;
};

/// The present time of the steady clock.
double seconds_now();

/// The back end of a device. It is defined in api/, the one layer that knows them all, so that no back end has to
/// register itself from a static initialiser.
Backend& backend_for(Device device);

/// The CPU, and the GPUs that have been used so far. It is defined there too.
std::vector<Device> devices_in_use();

/// Backend::prepare_copy on the device of `from`, which may be empty.
inline Kernel prepare_copy(const TensorSpec& from, const TensorSpec& to) {
  if (from.size() == 0) return {.run = [](const Buffers&) {}};
  return backend_for(from.device).prepare_copy(from, to);
}

/// Prepares a copy and runs it once. The two devices may differ.
void copy_elements(const TensorSpec& from, const void* source, const TensorSpec& to, void* destination);

}  // namespace reel
