// Sweeps: a while loop, followed by any number of loops that go back and forth over its iterations. A while_op is one
// sweep, its gradient is two, and the gradient of k sweeps is 2k sweeps.
//
// The first sweep runs while its first carry is true. Each later sweep visits the same iterations, in the opposite
// order to the sweep before it. At each iteration, it may read the carries that the earlier sweeps had on entering it.
//
//   inputs:       the carries of the last sweep, ..., the carries of the first sweep, the invariants
//   outputs:      the final carries, in that order, but without those of the first sweep if there are more
//   each graph:   takes the inputs from its own carries on, and gives its new carries
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "reel/graph/graph_ops.h"

namespace reel::graph {

/// For each sweep, the positions of its carries in a list.
using Carried = std::vector<std::vector<size_t>>;

/// Where each sweep's carries lie among the inputs of a call.
class Sweeps {
 public:
  /// Keeps a reference to the graphs.
  explicit Sweeps(std::span<const Graph> bodies);

  size_t size() const { return graphs.size(); }

  /// The position of a sweep's first carry, and the position after its last.
  size_t begin(size_t sweep) const { return bounds_[sweep + 1]; }
  size_t end(size_t sweep) const { return bounds_[sweep]; }

  size_t carry_count() const { return end(0); }
  size_t output_count() const { return size() == 1 ? end(0) : begin(0); }

  Carried carried() const;

  /// The inputs of a sweep's graph, from a list that has the op's inputs from position `offset` on.
  template <class List>
  List seen_by(size_t sweep, const List& all, size_t offset = 0) const {
    const auto first = all.begin() + static_cast<ptrdiff_t>(offset + begin(sweep));
    return List(first, first + std::ssize(graphs[sweep].inputs));
  }

  /// For each carry, whether it has to be saved at every iteration: it changes, and a later sweep reads it.
  std::vector<bool> saved() const;

  /// Of the `length` steps of the sweep `earlier`, the one that has the same iteration as step `step` of `sweep`.
  static size_t step_of(size_t earlier, size_t sweep, size_t step, size_t length) {
    return (sweep - earlier) % 2 == 0 ? step : length - 1 - step;
  }

  std::span<const Graph> graphs;

 private:
  std::vector<size_t> bounds_;
};

/// Returns the new carries of a sweep, given the state at one of its steps.
using SweepStep = std::function<std::vector<Tensor>(size_t sweep, const std::vector<Tensor>& state)>;

/// Traces `step` for each sweep, and dispatches one op. `carried` lists the positions in `state` of each sweep's
/// carries, and the rest of the state is invariant. Returns the state with the op's outputs in their positions.
std::vector<Tensor> traced_sweeps(std::vector<Tensor> state, const Carried& carried, const SweepStep& step);

/// The shape rule, the reverse rule and the decomposition of the ops.
Specs infer_sweeps(const Call& call);
Tensors sweeps_gradients(Vjp& v);
Tensors run_sweeps(const Call& call);

}  // namespace reel::graph
