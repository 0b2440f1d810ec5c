// Forward mode and vmap applied to graphs. A control-flow op's rule for either transform dispatches the same op again,
// with transformed graphs.
#pragma once

#include <span>
#include <vector>

#include "reel/autograd/batching.h"
#include "reel/autograd/forward_mode.h"
#include "reel/graph/graph_ops.h"

namespace reel::graph {

/// For each position in a list, whether it has a tangent. A missing tangent is not replaced by zeros, because an
/// infinite derivative would turn those into NaN.
using Places = std::vector<bool>;
Places places_of(std::span<const Tensor> tangents);

/// The tensors at the positions that are set in `places`.
std::vector<Tensor> packed(const Places& places, std::span<const Tensor> tensors);

/// The inverse of `packed`. The other positions get undefined tensors.
std::vector<Tensor> unpacked(const Places& places, std::span<const Tensor> tensors);

/// Which outputs of the graph have a tangent, if the inputs that are set in `given` have one.
Places output_places(const Graph& graph, const Places& given);

/// Returns the graph's outputs and their tangents. An output that is set in `wanted` but has no tangent gets zeros.
detail::Duals push_through(const Graph& graph, const std::vector<Tensor>& inputs, const std::vector<Tensor>& tangents,
                           const Places& wanted);

/// The tangents of a loop, whose body's last outputs are fed back to `count` inputs from position `first` on.
struct LoopTangents {
  LoopTangents(const Jvp& j, size_t first, size_t count);

  std::vector<Tensor> inputs;  ///< The inputs' tangents, with zeros for a carry that gains one in some iteration.
  Places outputs;              ///< Which of the body's outputs have a tangent.
};

/// Which of the graph's outputs differ between `size` examples, if the inputs flagged in `batched` do.
std::vector<bool> batched_outputs(const Graph& graph, const std::vector<bool>& batched, int64_t size);

/// Like batched_outputs, for a loop's body whose last outputs are fed back to its inputs from `first_carry` on. It also
/// adds the axis of examples to each carry in `inputs` that gains that axis in some iteration.
std::vector<bool> batch_carries(const Graph& body, Examples& inputs, size_t first_carry, size_t carry_count,
                                int64_t size);

/// Runs `function` for all examples. Exactly the results that are set in `wanted` have the axis of examples.
std::vector<Tensor> run_batched(const FlatFunction& function, const Examples& inputs, const std::vector<bool>& wanted,
                                int64_t size);

/// Prepares the inputs of code that only the examples with a true flag should run. At least one flag must be true.
/// Every other example is replaced by a constant copy of a flagged one, so it cannot fail, loop for ever, or add a NaN
/// to a derivative.
Examples only_where(const Tensor& flags, Examples inputs);

/// Selects each example's row from `a` if its flag is true, and otherwise from `b`.
Tensor rows_where(const Tensor& flags, const Tensor& a, const Tensor& b);

}  // namespace reel::graph
