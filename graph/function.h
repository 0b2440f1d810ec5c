// A traced function for one set of shapes: its graph, and the compiled forms that replay it.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "reel/core/plan.h"
#include "reel/graph/replay.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// The tensors of a call, which the caller keeps alive.
using Arguments = std::span<const Tensor* const>;

/// Copies of the tensors.
std::vector<Tensor> tensors_of(Arguments arguments);

/// Whether the NaN guard is on.
inline bool ops_are_checked() {
  return inspection::may_be_on.load(std::memory_order_relaxed) && inspection::op_checker() != nullptr;
}

/// A Function is compiled on its first replay. Any number of threads may use it.
class Function {
 public:
  /// The closure must have exactly one graph.
  explicit Function(Closure closure, Launch launch = Launch::together);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function();

  const Closure& closure() const { return closure_; }
  const std::vector<TensorSpec>& argument_specs() const { return argument_specs_; }

  /// The graph as it was traced, with the captured tensors as constants.
  Graph bound() const;

  /// The bound graph after the passes. It is not kept, since it is as large as the kernels that it compiles to.
  Graph optimized() const;

  /// A Variable that no longer has the device and the dtype that it was traced with, or null.
  const Variable* moved_variable() const {
    for (size_t i = 0; i < variable_homes_.size(); ++i) {
      const TensorSpec& spec = closure_.variables[i].spec();
      if (std::pair(spec.device, spec.dtype) != variable_homes_[i]) return &closure_.variables[i];
    }
    return nullptr;
  }

  /// A mode that has changed since the graph read it, with its old value. Null if there is none.
  const std::pair<Mode, int64_t>* changed_mode() const {
    for (const auto& read : closure_.modes_read) {
      if (read.first.get() != read.second) return &read;
    }
    return nullptr;
  }

  /// Replays the graph on arguments that match `argument_specs`. A tape or a transform sees the graph as a few ops,
  /// which run compiled; see call_op.h. The graph runs op by op in another trace, under the NaN guard, and if it spans
  /// devices.
  Tensors call(Arguments arguments);
  std::vector<Tensor> call(const std::vector<Tensor>& arguments);

 private:
  struct Compiled;
  struct Instance;
  struct GiveBack {
    void operator()(Instance* instance) const;
  };
  using Borrowed = std::unique_ptr<Instance, GiveBack>;

  Tensors run(Arguments arguments);
  Tensors run_with_bookkeeping(Arguments arguments);
  Tensors replay(Compiled& compiled, Arguments arguments) const;
  void run_on_variables(Compiled& compiled) const;
  Tensors dispatch_ops(Arguments arguments);
  const Graph& outline();
  Borrowed borrow_instance();
  Instance* add_instance();
  void compile_anew(Instance& instance) const;

  Closure closure_;
  Launch launch_;
  std::vector<TensorSpec> argument_specs_;
  std::vector<Plan::Output> results_;
  std::vector<std::pair<Device, DType>> variable_homes_;
  std::mutex mutex_;
  std::unique_ptr<const Graph> outline_;
  std::atomic<Instance*> instances_ = nullptr;  // A list that only grows, so a call needs no lock to search it.
};

}  // namespace reel::graph
