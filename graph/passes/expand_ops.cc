// Replaces single nodes by several simpler ones, which fuse with their neighbours.

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>

#include "reel/code/builder.h"
#include "reel/core/autocast.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/regions/roles.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::graph {
namespace {

// Each node for which `expansion` gives a function becomes a call of that function, and the calls are inlined.
void expand(Graph& graph, const std::function<FlatFunction(const Node&)>& expansion) {
  for (Node& node : graph.nodes) {
    const FlatFunction function = expansion(node);
    if (!function) continue;
    std::vector<Tensor> operands;
    for (const TensorSpec& spec : specs_of(graph, node.inputs)) operands.push_back(make_placeholder(spec));
    node.attrs = Attrs({}, std::make_shared<Subgraphs>(std::vector{trace_exactly(function, operands)}));
    node.op = &checkpoint_op;
  }
  inline_calls(graph);
}

Tensor whole_power(const Tensor& x, int64_t exponent) {
  if (exponent == 1) return x;
  return exponent % 2 == 1 ? whole_power(x, exponent - 1) * x : square(whole_power(x, exponent / 2));
}

// The reciprocal comes first, so that no product overflows unless the result does.
Tensor power(const Tensor& x, double exponent) {
  const auto count = static_cast<int64_t>(std::abs(exponent));
  if (exponent == std::trunc(exponent)) return whole_power(exponent < 0 ? 1 / x : x, count);
  const Tensor base = where(x == -HUGE_VAL, HUGE_VAL, x + 0);  // Unlike sqrt, pow ignores the signs of -inf and -0.
  if (exponent < 0) return whole_power(rsqrt(base), 2 * count + 1);
  return count == 0 ? sqrt(base) : whole_power(base, count) * sqrt(base);
}

// The exponents whose products are off by no more than a few units in the last place.
bool is_simple_exponent(double exponent, DType dtype) {
  if (is_integer(dtype)) return exponent >= 1 && exponent <= 64;
  const bool is_whole = exponent == std::trunc(exponent);
  return !is_half(dtype) && is_floating(dtype) && exponent != 0 && 2 * exponent == std::trunc(2 * exponent) &&
         std::abs(exponent) <= (is_whole ? 12 : 3.5);
}

// argmax or argmin along one axis: the first position that has the extreme value, or that is NaN.
Tensor first_extreme(const Tensor& x, bool largest, ReduceAttrs attrs) {
  const int64_t axis = std::countr_zero(attrs.axes.bits), size = x.shape()[axis];
  const Tensor extreme = largest ? max(x, axis, true) : min(x, axis, true);
  const Tensor positions = reshape(arange(size, DType::i64, x.device()), with_size(Shape(x.ndim(), 1), axis, size));
  return min(where(logical_or(x == extreme, x != x), positions, size), axis, attrs.keepdims);
}

}  // namespace

Graph trace_exactly(const FlatFunction& function, std::span<const Tensor> operands) {
  const Autocast exact(std::nullopt);
  Closure closure = trace_function(function, operands);
  bind_last_inputs(closure.graphs[0], closure.captures);
  return std::move(closure.graphs[0]);
}

FlatFunction decomposition_of(const Node& node) {
  return [op = node.op, attrs = node.attrs](const std::vector<Tensor>& operands) {
    return joined({with_call(*op, operands, attrs, op->decompose)});
  };
}

void expand_powers(Graph& graph) {
  if (std::ranges::count(graph.nodes, &prim::pow, &Node::op) == 0) return;
  const std::vector<Tensor> constants = constants_by_value(graph);
  expand(graph, [&](const Node& node) -> FlatFunction {
    if (node.op != &prim::pow || !graph.values[node.inputs[0]].is_like(graph.values[node.outputs[0]])) return nullptr;
    const std::optional<double> exponent = repeated_number(constants[node.inputs[1]]);
    if (!exponent || !is_simple_exponent(*exponent, graph.values[node.outputs[0]].dtype)) return nullptr;
    return [=](const std::vector<Tensor>& operands) { return std::vector{power(operands[0], *exponent)}; };
  });
}

void expand_small_ops(Graph& graph) {
  const auto expansion = [&](const Node& node) -> FlatFunction {
    if (node.op == &prim::argmax || node.op == &prim::argmin) {
      const auto attrs = node.attrs.as<ReduceAttrs>();
      const TensorSpec& x = graph.values[node.inputs[0]];
      if (!std::has_single_bit(attrs.axes.bits) || x.size() > 256 || !code::has_registers(x.dtype)) return nullptr;
      return [=, largest = node.op == &prim::argmax](const std::vector<Tensor>& operands) {
        return std::vector{first_extreme(operands[0], largest, attrs)};
      };
    }
    if (node.op != &fused::matmul_add && node.op != &prim::lu_solve && node.op != &prim::cholesky_backward)
      return nullptr;
    const int64_t work = graph.values[node.outputs[0]].size() * graph.values[node.inputs[0]].shape[-1];
    return work <= small_size ? decomposition_of(node) : nullptr;
  };
  const auto is_expanded = [&](const Node& node) { return expansion(node) != nullptr; };
  if (std::ranges::none_of(graph.nodes, is_expanded) || !generates_code(graph)) return;
  expand(graph, expansion);
  fold_constants(graph);
}

}  // namespace reel::graph
