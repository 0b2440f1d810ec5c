// A traced function for one set of shapes: its graph, and the compiled forms that replay it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "reel/core/backend.h"
#include "reel/graph/replay.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// A Function is compiled on its first replay. Any number of threads may use it.
class Function {
 public:
  /// The closure must have exactly one graph.
  explicit Function(Closure closure, Launch launch = Launch::together);

  const Closure& closure() const { return closure_; }
  const std::vector<TensorSpec>& argument_specs() const { return argument_specs_; }

  /// The graph as it was traced, with the captured tensors as constants.
  Graph bound() const;

  /// The bound graph after the passes.
  const Graph& optimized();

  /// A Variable that is no longer on the device that it was traced on, or null.
  const Variable* moved_variable() const;

  /// A mode that has changed since the graph read it, with its old value. Null if there is none.
  const std::pair<Mode, int64_t>* changed_mode() const;

  /// Replays the graph on arguments that match `argument_specs`. Under an interceptor, such as a tape or another trace,
  /// the graph runs op by op instead, so that the interceptor sees what eager code would show it. The graph also runs
  /// op by op under the NaN guard, and if it spans devices.
  std::vector<Tensor> call(const std::vector<Tensor>& arguments);

 private:
  // A compiled graph and its arena. Only one replay at a time can use an instance.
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
  std::vector<std::unique_ptr<Instance>> idle_;  // Has room for all, so returning one cannot fail a call.
  size_t instances_ = 0;
};

}  // namespace reel::graph
