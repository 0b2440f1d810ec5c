#include "reel/graph/regions/roles.h"

#include <algorithm>

#include "reel/code/elementwise.h"
#include "reel/code/nest.h"
#include "reel/graph/graph_ops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

constexpr size_t most_pieces = 64;  // Each has code of its own.

Shape without_ones(const Shape& shape) {
  Shape rest;
  for (const int64_t size : shape) {
    if (size != 1) rest.push_back(size);
  }
  return rest;
}

bool fits_registers(const TensorSpec& spec) { return code::has_registers(spec.dtype) && spec.size() > 0; }

bool is_elementwise(const Op& op, const TensorSpec& last, const TensorSpec& result) {
  if (&op == &prim::contiguous) return true;
  // Few processors have vector instructions that convert between i64 and floats.
  if (&op == &prim::astype) {
    return result.size() <= small_size || (last.dtype != DType::i64 && result.dtype != DType::i64) ||
           is_floating(last.dtype) == is_floating(result.dtype);
  }
  // Integer division and powers take one element at a time, so fusing them saves nothing.
  if (op.checks_values && !is_floating(result.dtype) && result.size() > small_size) return false;
  if (!op.elementwise || !backend_for(result.device).can_fuse(op, last.dtype, result.dtype)) return false;
  return code::is_inline(op, last.dtype) || (last.dtype == result.dtype && last.dtype != DType::boolean);
}

Role role_of_reduction(const Graph& graph, const Node& node) {
  const Reduction reduction(graph, node);
  const auto is_tiny = [&](Value value) { return code::is_tiny(graph.values[value].shape); };
  if (reduction.count() <= short_axis || std::ranges::all_of(node.inputs, is_tiny)) return Role::short_reduction;
  return node.op != &prim::matmul || code::size_of(reduction.shape) <= small_size ? Role::reduction : Role::kernel;
}

// Aligns the last axes, as broadcasting does.
IndexMap broadcast_map(const Shape& shape, std::span<const AxisMap> map) {
  IndexMap result(map.end() - shape.ndim(), map.end());
  for (int64_t axis = 0; axis < shape.ndim(); ++axis) {
    if (shape[axis] == 1) result[axis] = {};
  }
  return result;
}

int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

}  // namespace

Role role_of(const Graph& graph, const Node& node) {
  const Op* op = node.op;
  const auto spec = [&](Value value) -> const TensorSpec& { return graph.values[value]; };
  if (op == &scan_op || op == &while_op || op == &cond_op) return Role::control;
  if (node.outputs.size() != 1 || node.inputs.empty() || !fits_registers(spec(node.outputs[0])) ||
      !std::ranges::all_of(node.inputs, fits_registers, spec)) {
    return op->view ? Role::alias : Role::kernel;
  }
  const TensorSpec &first = spec(node.inputs[0]), &last = spec(node.inputs.back()), &result = spec(node.outputs[0]);
  if (op == &prim::slice || op == &prim::transpose || op == &prim::broadcast_to) return Role::view;
  if (op == &prim::reshape && without_ones(first.shape) == without_ones(result.shape)) return Role::view;
  if (op->view) return Role::alias;
  if (is_elementwise(*op, last, result)) return Role::elementwise;
  if (op == &prim::concat) return node.inputs.size() <= most_pieces ? Role::pieces : Role::kernel;
  if (op == &prim::slice_backward && node.attrs.as<SliceAttrs>().step == 1) return Role::pieces;
  if (op == &prim::sum || op == &prim::prod || op == &prim::max || op == &prim::min ||
      (op == &prim::matmul && is_floating(result.dtype))) {
    return role_of_reduction(graph, node);
  }
  if (op == &prim::gather) return Role::gather;
  if (op == &prim::scatter || op == &prim::scatter_add || op == &prim::scatter_max) return Role::scatter;
  if ((op == &prim::cholesky || op == &prim::solve_triangular) && code::is_tiny(first.shape) &&
      code::is_tiny(result.shape)) {
    return Role::triangular;
  }
  return Role::kernel;
}

IndexMap identity_map(const Shape& shape) {
  IndexMap map;
  for (int64_t axis = 0; axis < shape.ndim(); ++axis) map.push_back(shape[axis] == 1 ? AxisMap{} : AxisMap{axis, 1});
  return map;
}

Reduction::Reduction(const Graph& graph, const Node& node)
    : shape(graph.values[node.inputs[0]].shape),
      combine(node.op == &prim::prod  ? &prim::multiply
              : node.op == &prim::max ? &prim::maximum
              : node.op == &prim::min ? &prim::minimum
                                      : &prim::add) {
  if (node.op == &prim::matmul) {
    const int64_t inner = shape[-1];
    shape = graph.values[node.outputs[0]].shape;
    axes.add(shape.ndim());
    shape.push_back(inner);
  } else {
    axes = node.attrs.as<ReduceAttrs>().axes;
    keepdims = node.attrs.as<ReduceAttrs>().keepdims;
  }
}

int64_t Reduction::count() const {
  int64_t count = 1;
  for (int64_t axis = 0; axis < shape.ndim(); ++axis) count *= axes.has(axis) ? shape[axis] : 1;
  return count;
}

IndexMap Reduction::result_map() const {
  const IndexMap all = identity_map(shape);
  IndexMap map;
  for (int64_t axis = 0; axis < shape.ndim(); ++axis) {
    if (keepdims || !axes.has(axis)) map.push_back(axes.has(axis) ? AxisMap{} : all[axis]);
  }
  return map;
}

IndexMap Reduction::term_map(const IndexMap& results, int64_t term) const {
  IndexMap map(shape.size());
  const AxisMap* next = results.end();
  for (int64_t axis = shape.ndim() - 1; axis >= 0; --axis) {
    if (keepdims || !axes.has(axis)) map[axis] = *--next;
    if (axes.has(axis)) map[axis] = {.offset = std::exchange(term, term / shape[axis]) % shape[axis]};
  }
  return map;
}

IndexMap operand_map(const Graph& graph, const Node& node, size_t operand, const IndexMap& map) {
  const Shape& shape = graph.values[node.inputs[operand]].shape;
  IndexMap result = map;
  if (node.op == &prim::slice) {
    const auto attrs = node.attrs.as<SliceAttrs>();
    result[attrs.axis].scale *= attrs.step;
    result[attrs.axis].offset = attrs.start + attrs.step * result[attrs.axis].offset;
  } else if (node.op == &prim::transpose) {
    for (size_t axis = 0; axis < map.size(); ++axis) result[node.attrs.begin()[axis]] = map[axis];
  } else if (node.op == &prim::reshape) {
    const Shape& reshaped = graph.values[node.outputs[0]].shape;
    result = IndexMap(shape.size());
    for (int64_t axis = 0, other = 0; axis < shape.ndim(); ++axis) {
      if (shape[axis] == 1) continue;
      while (reshaped[other] == 1) ++other;
      result[axis] = map[other++];
    }
  } else if (node.op == &prim::matmul) {  // The terms' last axes are (row, column, inner).
    const size_t row = map.size() - 3;
    result.pop_back();
    result[operand == 0 ? row + 1 : row] = map.back();
  }
  return broadcast_map(shape, result);
}

Pieces::Pieces(const Graph& graph, const Node& node, const IndexMap& map, const Shape& nest) {
  const int64_t along = node.attrs.begin()[0];  // Both ops' attributes begin with the axis.
  const AxisMap position = map[along];
  axis = position.axis;
  std::vector<std::pair<std::optional<Value>, int64_t>> parts;
  for (const Value input : node.inputs) parts.emplace_back(input, graph.values[input].shape[along]);
  if (node.op == &prim::slice_backward) {
    const auto attrs = node.attrs.as<SliceAttrs>();
    parts = {{std::nullopt, attrs.start}, parts[0], {std::nullopt, attrs.extent - attrs.start - attrs.count}};
  }

  const int64_t size = position.scale == 0 ? 1 : nest[axis];
  for (int64_t start = 0; const auto& [operand, length] : parts) {
    // The nest meets the part where `low` <= scale * position < `high`.
    int64_t low = start - position.offset, high = low + length, scale = position.scale;
    if (scale < 0) std::tie(low, high, scale) = std::tuple(1 - high, 1 - low, -scale);
    const auto reaching = [&](int64_t bound) {
      return std::clamp<int64_t>(divide_up(bound, std::max<int64_t>(scale, 1)), 0, size);
    };
    Piece& piece = all.emplace_back(Piece{operand, map, reaching(low) < reaching(high), reaching(high)});
    piece.map[along] = length == 1 ? AxisMap{} : AxisMap{axis, position.scale, position.offset - start};
    start += length;
  }
  if (position.scale < 0) std::ranges::reverse(all);
}

}  // namespace reel::graph
