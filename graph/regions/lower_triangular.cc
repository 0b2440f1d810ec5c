// cholesky and solve_triangular of tiny matrices, written out element by element. Like the kernels, they compute in
// f64.

#include <cmath>

#include "reel/graph/regions/lowering.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::graph {
namespace {

using code::Code;
using code::Reg;

// One matrix of a batch.
struct Matrix {
  // The array's leading axes broadcast to those of `batch`.
  Matrix(code::Builder& owner, code::Array all, const Shape& shape, const Shape& batch, int64_t index)
      : builder(owner), array(std::move(all)) {
    for (int64_t axis = -3; axis >= -shape.ndim(); index /= batch[axis--]) {
      if (shape[axis] > 1) array.first.offset += index % batch[axis] * array.strides[axis] * array.item_bytes();
    }
  }

  code::Pointer at(int64_t row, int64_t column) const {
    return array.first.plus((row * array.strides[-2] + column * array.strides[-1]) * array.item_bytes());
  }
  Reg load(int64_t row, int64_t column) const {
    return builder.convert(builder.load(at(row, column), array.dtype), DType::f64);
  }
  void store(int64_t row, int64_t column, Reg value) const { builder.store(at(row, column), array.dtype, value); }

  code::Builder& builder;
  code::Array array;
};

void factor(const Matrix& a, const Matrix& lower, int64_t n, const code::Failure& refuse) {
  code::Builder& builder = a.builder;
  const Reg zero = builder.number(DType::f64, 0);
  code::Regs l(n * n, zero);
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = j; i < n; ++i) {
      Reg rest = a.load(i, j);
      for (int64_t k = 0; k < j; ++k) rest = builder.compute(Code::neg_mul_add, {l[i * n + k], l[j * n + k], rest});
      // An element that is not finite leads to a pivot that is not.
      if (i == j) {
        const Reg is_finite = builder.compute(Code::less, {rest, builder.number(DType::f64, HUGE_VAL)});
        builder.require(builder.compute(Code::bit_and, {builder.compute(Code::less, {zero, rest}), is_finite}), refuse);
      }
      l[i * n + j] = i == j ? builder.compute(Code::sqrt, {rest}) : builder.compute(Code::divide, {rest, l[j * n + j]});
    }
  }
  for (int64_t i = 0; i < n * n; ++i) lower.store(i / n, i % n, builder.convert(l[i], lower.array.dtype));
}

void substitute(const Matrix& a, const Matrix& b, const Matrix& solution, int64_t n, int64_t column,
                linalg::TriangularAttrs attrs) {
  code::Builder& builder = a.builder;
  const auto row = [&](int64_t step) { return attrs.upper ? n - 1 - step : step; };
  code::Regs x;
  for (int64_t step = 0; step < n; ++step) {
    Reg rest = b.load(row(step), column);
    for (int64_t k = 0; k < step; ++k)
      rest = builder.compute(Code::neg_mul_add, {a.load(row(step), row(k)), x[k], rest});
    x.push_back(attrs.unit_diagonal ? rest : builder.compute(Code::divide, {rest, a.load(row(step), row(step))}));
    solution.store(row(step), column, builder.convert(x.back(), solution.array.dtype));
  }
}

}  // namespace

void Lowering::lower_triangular(const Node& node) {
  const Shape &square = graph_.values[node.inputs[0]].shape, &shape = graph_.values[node.outputs[0]].shape;
  const int64_t n = square[-1], count = code::size_of(square) / (n * n);
  const auto matrix = [&](Value value, const Shape& batch, int64_t index) {
    return Matrix(builder_, arrays_[value], graph_.values[value].shape, batch, index);
  };
  const auto refusal = [&](linalg::Caller caller, int64_t index) -> code::Failure {
    return [=](int64_t) { throw linalg::BadMatrix(linalg::refusal(caller, index, count)); };
  };
  place(node.outputs[0]);
  if (node.op == &prim::cholesky) {
    for (int64_t i = 0; i < count; ++i) {
      factor(matrix(node.inputs[0], shape, i), matrix(node.outputs[0], shape, i), n,
             refusal(linalg::Caller::cholesky, i));
    }
    return;
  }

  const auto attrs = node.attrs.as<linalg::TriangularAttrs>();
  for (int64_t i = 0; attrs.caller != linalg::Caller::none && !attrs.unit_diagonal && i < count * n; ++i) {
    const Reg pivot = matrix(node.inputs[0], square, i / n).load(i % n, i % n);
    builder_.require(builder_.compute(Code::not_equal, {pivot, builder_.number(DType::f64, 0)}),
                     refusal(attrs.caller, i / n));
  }
  for (int64_t i = 0; i < code::size_of(shape) / n; ++i) {
    const auto of_system = [&](Value value) { return matrix(value, shape, i / shape[-1]); };
    substitute(of_system(node.inputs[0]), of_system(node.inputs[1]), of_system(node.outputs[0]), n, i % shape[-1],
               attrs);
  }
}

}  // namespace reel::graph
