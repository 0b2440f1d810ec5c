// Replay: a function that is traced once and then replayed, for the library's own use in api/. Besides the public
// headers, this is all of graph/ that api/ can include.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/tree.h"

namespace reel::graph {

class Function;

/// Whether this thread is inside a function that is being traced.
bool is_tracing();

/// How a graph's kernels are handed to the device.
enum class Launch : uint8_t {
  together,    ///< Through Backend::for_replay. A CUDA graph is cheapest, but copies arguments whose addresses change.
  one_by_one,  ///< For a graph whose arguments are large, and at a new address in each call.
};

/// A graph that is compiled to run on the caller's own host memory, so that a run makes no tensors. It is for one
/// thread at a time.
class InPlaceReplay {
 public:
  /// The addresses are those of the row-major arguments and results.
  void operator()(const void* const* arguments, void* const* results) const {
    kernel_.run({arguments, results, arena_.data()});
  }

 private:
  friend class Replay;
  InPlaceReplay(Kernel kernel, Storage arena) : kernel_(std::move(kernel)), arena_(std::move(arena)) {}

  Kernel kernel_;
  Storage arena_;
};

/// One recording of a function. Unlike `trace`, a Replay has no cache and never records the function again. Copies
/// share the graph, and any number of threads may use it.
class Replay {
 public:
  /// Traces `function` on placeholders with the specs of `arguments`. No Variable changes.
  Replay(const FlatFunction& function, std::span<const Tensor> arguments, Launch launch = Launch::together);

  /// Whether the graph is valid for a call now: the arguments have the traced shapes, dtypes and devices, no Variable
  /// has changed its device or dtype, and no Mode that the function read has changed.
  bool accepts(std::span<const Tensor> arguments) const;

  /// Replays the graph on arguments that it accepts. An interceptor, such as a tape, sees each op.
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments) const;

  /// Whether the function writes a Variable. Drawing random numbers counts as a write.
  bool writes_variables() const;

  /// The number of elements in the largest tensor that the function uses.
  int64_t largest_tensor() const;

  /// Compiles the graph so that its first `carried` results overwrite its first `carried` arguments: the caller passes
  /// the same addresses for both. If a run throws, those arguments keep their values. Returns nothing if the graph uses
  /// a Variable or any device but the CPU, or if an interceptor is active.
  std::optional<InPlaceReplay> in_place(size_t carried) const;

 private:
  std::shared_ptr<Function> function_;
};

}  // namespace reel::graph
