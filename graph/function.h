// A traced function for one set of shapes: its graph, and the compiled forms that replay it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "reel/core/backend.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// Thread-safe. It is compiled on its first replay.
class Function {
 public:
  /// How a GPU is given the kernels. A CUDA graph is cheapest, but copies the arguments whose addresses change.
  enum class Launch : uint8_t { together, one_by_one };

  /// The closure has one graph.
  explicit Function(Closure closure, Launch launch = Launch::together);

  const Closure& closure() const { return closure_; }
  const std::vector<TensorSpec>& argument_specs() const { return argument_specs_; }

  /// The graph with the captured tensors as constants; and that after the passes.
  Graph bound() const;
  const Graph& optimized();

  /// A Variable that is no longer on the device that it was traced on, or null.
  const Variable* moved_variable() const;

  /// A mode that the graph read and that has changed since, with the value that it had; or null.
  const std::pair<Mode, int64_t>* changed_mode() const;

  /// Replays the graph. Under an interceptor, such as a tape or another trace, it is run op by op instead, so that the
  /// interceptor sees what eager code would show it. So it is for the NaN guard, and if it spans devices. The arguments
  /// fit `argument_specs`.
  std::vector<Tensor> call(const std::vector<Tensor>& arguments);

 private:
  // What one replay at a time can use.
  struct Instance {
    Kernel kernel;
    Storage arena;
    uint64_t generation;
  };

  std::vector<Tensor> replay(std::unique_ptr<Instance> instance, const std::vector<Tensor>& arguments);
  std::unique_ptr<Instance> borrow_instance();  // Null if the graph spans devices.

  Closure closure_;
  Launch launch_;
  std::vector<TensorSpec> argument_specs_;
  std::vector<TensorSpec> result_specs_;
  std::vector<Device> variable_devices_;
  std::mutex mutex_;
  std::unique_ptr<const Graph> optimized_;
  std::optional<Device> device_;                 // Of the optimized graph.
  std::vector<std::unique_ptr<Instance>> idle_;  // With room for all, so that a call cannot fail after it has run.
  size_t instances_ = 0;
};

}  // namespace reel::graph
