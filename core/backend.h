// Backend: what the engine needs from a device. It supplies memory and kernels, and says what it can do.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reel/core/op.h"

namespace reel {

class CachingAllocator;

namespace code {
struct Program;
}  // namespace code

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

/// An op, prepared for fixed shapes, strides and attributes. Only one thread at a time may run a kernel.
struct Kernel {
  std::function<void(const Buffers&)> run;
  size_t scratch_bytes = 0;

  /// An estimate of the memory that the kernel itself holds, such as generated code. It bounds the plan cache.
  size_t footprint = 0;

  /// For the log: which implementation was chosen.
  std::string implementation = {};

  /// The kernel must not overlap with others in Backend::run_side_by_side, as when it uses state that they share.
  bool runs_alone = false;

  /// For each output, the inputs whose memory it may reuse. If this is empty, the op's record decides.
  std::vector<Positions> may_overwrite = {};
};

/// What a kernel is prepared for. While preparing, the back end may change the strides and the dtype of any spec to
/// ones that the kernel supports. The engine then converts the inputs before the kernel runs, and converts the outputs
/// back to their dtypes afterwards.
struct KernelRequest {
  const Op& op;
  const Attrs& attrs;
  Specs inputs;
  Specs outputs;

  /// The op's name. For a fused loop, the names of the ops in the loop follow.
  std::string name() const;
};

/// "add(f32[3], f32[3]) on cpu".
std::string format_as(const KernelRequest& request);

/// Reserves `bytes` of a kernel's scratch memory, whose size so far is `total`. Returns their offset.
inline size_t reserve_scratch(size_t& total, size_t bytes) {
  return std::exchange(total, total + (bytes + 63) / 64 * 64);
}

/// One block of memory that a compiled graph is given in each run: an input, an output, or both at once.
struct GraphBuffer {
  size_t bytes;  ///< 0 if the graph does not touch it.
  std::optional<size_t> input = {};
  std::optional<size_t> output = {};
};

/// One of the kernels that Backend::join joins, and the positions of its first input and output in the joined kernel.
struct JoinedPart {
  Kernel kernel;
  size_t first_input;
  size_t first_output;
};

/// For each action in a list, the positions of the earlier actions that it must wait for.
using Prerequisites = std::vector<std::vector<size_t>>;

/// A device may run its kernels after `run` has returned, but it runs them in order, whichever threads they came from.
/// The default methods suit a device that uses the host's memory, and whose kernels have finished when they return.
class Backend {
 public:
  virtual CachingAllocator& allocator() = 0;

  /// The size of the device's memory in bytes.
  virtual size_t capacity() const = 0;

  /// Prepares a kernel. The request has at least one non-empty output. If the device has no kernel for the request,
  /// the result's `run` is empty, and the engine runs the op's decomposition.
  virtual Kernel prepare(KernelRequest& request) = 0;

  /// Prepares a kernel for row-major tensors from a user's source code; see CustomOp. By default, a device takes no
  /// source code.
  virtual Kernel prepare_source(KernelRequest& /*request*/, const std::string& /*source*/) { return {}; }

  /// Whether a fused loop on this device can hold `op`, given the dtypes of its last operand and of its result.
  virtual bool can_fuse(const Op& /*op*/, DType /*operand*/, DType /*result*/) const { return false; }

  /// Whether a graph should use `fused_op`, one of the ops in ops/internal/fused.h, for results of this dtype, in
  /// place of the primitives that it stands for. Fused loops are decided by can_fuse instead.
  virtual bool prefers(const Op& /*fused_op*/, DType /*dtype*/) const { return false; }

  /// The width in bytes of the vectors in this device's generated code, or 0 if it generates none.
  virtual size_t vector_bytes() const { return 0; }

  /// Turns a program into machine code. The kernel's `run` is empty if the host forbids that.
  virtual Kernel assemble(const code::Program& /*program*/) { return {}; }

  /// Whether kernels may still be running after `run` has returned. Such a kernel never throws for a bad value, such
  /// as an index out of range: the next synchronize() does.
  virtual bool is_asynchronous() const { return false; }

  /// Whether run_side_by_side can overlap kernels, and `join` can merge them. Only an asynchronous device may.
  virtual bool overlaps_kernels() const { return false; }

  /// A kernel that copies between any two layouts and dtypes of one shape. It needs no scratch memory.
  virtual Kernel prepare_copy(const TensorSpec& from, const TensorSpec& to) = 0;

  /// Waits for all kernels, and throws the first error that one of them met since the last call.
  virtual void synchronize() {}

  /// Copies bytes between this device and another. On return, the copy no longer uses the host's memory. A copy to the
  /// host also synchronizes.
  virtual void transfer(Device from, const void* source, Device to, void* destination, size_t bytes);

  /// Reads the bool at an address on this device, after all earlier kernels have finished.
  virtual bool holds(const void* flag) { return *static_cast<const bool*>(flag); }

  /// Branches or loops on a bool on this device. An action only runs kernels, and runs the same kernels every time.
  using Action = std::function<void()>;
  virtual void run_either(const void* flag, const Action& if_true, const Action& if_false);
  virtual void run_while(const void* flag, const Action& body);

  /// Runs numbered actions in order, or side by side as far as their prerequisites allow. Later kernels wait for all
  /// of the actions.
  virtual void run_side_by_side(const Prerequisites& prerequisites, const std::function<void(size_t)>& action);

  /// Independent kernels of the same kind can be joined into one kernel, which takes fewer launches. A kernel whose
  /// kind is null cannot be joined.
  virtual const void* kind_of(const Kernel& /*kernel*/) const { return nullptr; }
  virtual Kernel join(const std::vector<JoinedPart>& /*parts*/) { return {}; }

  /// Runs an action. The returned function waits for the action's kernels, and says when they ran, in seconds of the
  /// steady clock.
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

// The next three functions are defined in api/backends.cc, the only file that knows every back end. So no back end has
// to register itself from a static initialiser.

/// The back end of a device. Throws if the device cannot be used.
Backend& backend_for(Device device);

/// "cpu" or "cuda".
std::string_view name_of(Device::Kind kind);

/// The CPU, and the other devices that have been used so far.
std::vector<Device> devices_in_use();

/// Calls Backend::prepare_copy on the device of `from`. Unlike that method, it accepts empty tensors.
inline Kernel prepare_copy(const TensorSpec& from, const TensorSpec& to) {
  if (from.size() == 0) return {.run = [](const Buffers&) {}};
  return backend_for(from.device).prepare_copy(from, to);
}

/// Prepares a copy and runs it once. The two devices may differ.
void copy_elements(const TensorSpec& from, const void* source, const TensorSpec& to, void* destination);

}  // namespace reel
