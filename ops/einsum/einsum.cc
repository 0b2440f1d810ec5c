#include "reel/ops/einsum.h"

#include <algorithm>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/ops/einsum/contraction.h"
#include "reel/ops/einsum/subscripts.h"
#include "reel/ops/internal/checks.h"

namespace reel {
namespace {

Shape counted_from(int64_t first, int64_t count) {
  Shape numbers(static_cast<size_t>(count));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Shape without(Shape shape, int64_t axis) {
  shape.erase(&shape[axis]);
  return shape;
}

}  // namespace

Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands) {
  return contraction::evaluate("einsum", contraction::parse(subscripts, operands), operands);
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    fail("tensordot: cannot sum over {} axes of {} and {}", count, a.spec(), b.spec());
  }
  return tensordot(a, b, counted_from(-count, count), counted_from(0, count));
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes) {
  if (a_axes.size() != b_axes.size()) fail("tensordot: the axes {} do not pair up with the axes {}", a_axes, b_axes);
  const AxisSet summed[] = {resolve_axes("tensordot", a_axes, a.spec()), resolve_axes("tensordot", b_axes, b.spec())};
  contraction::Equation equation{{counted_from(0, a.ndim()), counted_from(a.ndim(), b.ndim())}};
  for (int64_t i = 0; i < a_axes.ndim(); ++i) {
    if (a.shape()[a_axes[i]] != b.shape()[b_axes[i]]) {
      fail("tensordot: axis {} of {} and axis {} of {} differ in size", a_axes[i], a.spec(), b_axes[i], b.spec());
    }
    equation.inputs[1][b_axes[i]] = equation.inputs[0][a_axes[i]];
  }
  for (const size_t side : {0, 1}) {
    for (int64_t axis = 0; axis < equation.inputs[side].ndim(); ++axis) {
      if (!summed[side].has(axis)) equation.output.push_back(equation.inputs[side][axis]);
    }
  }
  return contraction::evaluate("tensordot", equation, {a, b});
}

Tensor vecdot(const Tensor& a, const Tensor& b, int64_t axis) {
  const int64_t a_axis = resolve_axis("vecdot", axis, a.spec()), b_axis = resolve_axis("vecdot", axis, b.spec());
  if (a.shape()[axis] != b.shape()[axis]) {
    fail("vecdot: {} and {} differ in size on axis {}", a.spec(), b.spec(), axis);
  }
  const std::optional<Shape> others = broadcast_shapes(without(a.shape(), axis), without(b.shape(), axis));
  if (!others) fail("vecdot: apart from axis {}, {} and {} must broadcast", axis, a.spec(), b.spec());
  // The vectors' label is 0, and the others count back from the end.
  const auto labels = [](const Tensor& x, int64_t vector_axis) {
    Shape result = counted_from(1 - x.ndim(), x.ndim() - 1);
    result.insert(result.begin() + vector_axis, 0);
    return result;
  };
  return contraction::evaluate(
      "vecdot", {{labels(a, a_axis), labels(b, b_axis)}, counted_from(-others->ndim(), others->ndim())}, {a, b});
}

}  // namespace reel
