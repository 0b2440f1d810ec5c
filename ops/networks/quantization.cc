#include "reel/ops/quantization.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/bitwise.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/matmul.h"
#include "reel/ops/networks/quantized_layout.h"
#include "reel/ops/reduction.h"
#include "reel/ops/rounding.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

int64_t highest_code(const QuantizedLayout& layout) { return (int64_t{1} << layout.bits) - 1; }

// Where each of a word's codes starts.
Tensor shifts(const QuantizedLayout& layout, Device device) {
  return arange(0, 32, layout.bits, DType::i64, device).astype(DType::u32);
}

// Returns the codes and the ranges of some rows.
std::pair<Tensor, Tensor> encode(Tensor rows, const QuantizedLayout& layout) {
  const int64_t count = rows.shape()[0], padding = layout.padded_columns() - layout.columns;
  rows = rows.astype(DType::f32);
  if (padding > 0) rows = concat({rows, broadcast_to(slice(rows, 1, Slice(-1, {})), {count, padding})}, 1);
  const Tensor groups = reshape(rows, {count, layout.groups(), layout.group_size});

  // The codes are chosen for the ranges as they are stored.
  const auto stored = [](const Tensor& x) { return x.astype(DType::bf16).astype(DType::f32); };
  const Tensor lowest = stored(min(groups, 2, true));
  const Tensor step =
      stored((max(groups, 2, true) / 2 - lowest / 2) * (2.0 / static_cast<double>(highest_code(layout))));
  const Tensor codes = clip(round((groups - lowest) / where(step == 0, 1, step)), 0, highest_code(layout));

  const Tensor by_word = reshape(codes.astype(DType::u32), {count, layout.codes()[1], layout.codes_per_word()});
  Tensor words = by_word[{ellipsis, 0}];
  for (int64_t i = 1; i < layout.codes_per_word(); ++i) {
    words = std::move(words) | bitwise_left_shift(by_word[{ellipsis, i}], i * layout.bits);
  }
  return {words, concat({where(isfinite(step), step, NAN), lowest}, 2).astype(DType::bf16)};
}

Specs infer_product(const Call& call) {
  const auto [bits, columns, backward] = call.attrs.as<QuantizedAttrs>();
  const int64_t rows = QuantizedLayout::of("linear", call[1].spec(), call[2].spec(), bits, columns).rows;
  require_floating("linear", call[0].spec());
  require_ndim(call, 0, 2, 2);
  require_shape(call.op.name, "input", call[0].spec(), {call[0].shape()[0], backward ? rows : columns});
  return {call.result({call[0].shape()[0], backward ? columns : rows}, call[0].dtype())};
}

Tensors decompose_product(const Call& call) {
  const auto [bits, columns, backward] = call.attrs.as<QuantizedAttrs>();
  const Tensor x = in_compute_dtype(call[0]), weight = dequantize({call[1], call[2], bits, columns}, x.dtype());
  return {matmul(x, backward ? weight : transpose(weight)).astype(call[0].dtype())};
}

Tensor product(const Tensor& x, const Tensor& codes, const Tensor& ranges, const Attrs& attrs) {
  return dispatch_one(prim::quantized_matmul, {&x, &codes, &ranges}, attrs);
}

Tensor product_gradient(Vjp& v) {
  auto attrs = v.attrs().as<QuantizedAttrs>();
  attrs.backward = !attrs.backward;
  return product(v.grad(), v.input(1), v.input(2), attrs);
}

Tensors batch_product(const Batch& b) {
  if (b.has(1) || b.has(2)) return {};
  return batching::unmerged(b, {product(batching::merged(b[0]), b[1], b[2], b.call.attrs)});
}

}  // namespace

QuantizedLayout QuantizedLayout::of(std::string_view caller, const Shape& matrix, int64_t bits, int64_t group_size) {
  if (bits != 8 && bits != 4) fail("{}: there can be 8 or 4 bits, but not {}", caller, bits);
  if (group_size < 16 || group_size > 1024 || !std::has_single_bit(static_cast<uint64_t>(group_size))) {
    fail("{}: the group size is {}, but must be a power of 2 from 16 to 1024", caller, group_size);
  }
  if (matrix.ndim() != 2 || matrix[1] < 1)
    fail("{}: the shape {} is not that of a matrix with columns", caller, matrix);
  return {matrix[0], matrix[1], bits, group_size};
}

QuantizedLayout QuantizedLayout::of(std::string_view caller, const TensorSpec& codes, const TensorSpec& ranges,
                                    int64_t bits, int64_t columns) {
  if (codes.dtype == DType::u32 && codes.ndim() == 2 && ranges.dtype == DType::bf16 && ranges.ndim() == 3 &&
      ranges.shape[1] > 0) {
    const int64_t words_in_group = std::min<int64_t>(codes.shape[1] / ranges.shape[1], 1024);
    const QuantizedLayout layout = of(caller, {codes.shape[0], columns}, bits, words_in_group * (bits == 4 ? 8 : 4));
    if (layout.codes() == codes.shape && layout.ranges() == ranges.shape) return layout;
  }
  fail("{}: the codes {} and the ranges {} are not those of {} columns in {} bits", caller, codes, ranges, columns,
       bits);
}

constinit const Op prim::quantized_matmul{
    .name = "quantized_matmul",
    .arity = 3,
    .attributes = layout_of<QuantizedAttrs>(),
    .infer = infer_product,
    .keep = {.inputs = Positions::only(1) | Positions::only(2)},
    .vjp = {product_gradient},
    .decompose = decompose_product,
    .jvp = [](const Jvp& j) -> Tensors { return {product(j.tangent(), j.input(1), j.input(2), j.call.attrs)}; },
    .batch = batch_product,
};

// A few rows at a time, so that the steps stay in the cache and take little memory.
QuantizedMatrix quantize(const Tensor& matrix, const QuantizeOptions& options) {
  require_floating("quantize", matrix.spec());
  const QuantizedLayout layout = QuantizedLayout::of("quantize", matrix.shape(), options.bits, options.group_size);
  const Tensor values = stop_gradient(matrix);
  const int64_t height = std::max<int64_t>((int64_t{1} << 17) / layout.columns, 1);
  std::vector<Tensor> codes, ranges;
  for (int64_t row = 0; row == 0 || row < layout.rows; row += height) {
    std::tie(codes.emplace_back(), ranges.emplace_back()) = encode(values[Slice(row, row + height)], layout);
  }
  return {concat(codes), concat(ranges), layout.bits, layout.columns};
}

Tensor dequantize(const QuantizedMatrix& matrix, DType dtype) {
  const QuantizedLayout layout =
      QuantizedLayout::of("dequantize", matrix.codes.spec(), matrix.ranges.spec(), matrix.bits, matrix.columns);
  if (!is_floating(dtype)) fail("dequantize: the dtype is {}, but must be floating-point", dtype);
  const Tensor codes =
      bitwise_right_shift(expand_dims(matrix.codes, 2), shifts(layout, matrix.codes.device())) & highest_code(layout);
  const Tensor groups = reshape(codes.astype(compute_dtype(dtype)), with_size(layout.ranges(), 2, layout.group_size));
  const Tensor ranges = stop_gradient(matrix.ranges).astype(groups.dtype());
  const Tensor padded = groups * slice(ranges, 2, Slice(0, 1)) + slice(ranges, 2, Slice(1, 2));
  return slice(flatten(padded, 1), 1, Slice(0, layout.columns)).astype(dtype);
}

Tensor linear(const Tensor& x, const QuantizedMatrix& weight, const Tensor& bias) {
  const int64_t rows =
      QuantizedLayout::of("linear", weight.codes.spec(), weight.ranges.spec(), weight.bits, weight.columns).rows;
  if (x.ndim() == 0 || x.shape()[-1] != weight.columns) {
    fail("linear: the last axis of {} must have size {}, to fit the quantized weight", x.spec(), weight.columns);
  }
  const Tensor input = reshape(autocast::narrowed(x), {x.size() / weight.columns, weight.columns});
  Tensor y = product(input, weight.codes, weight.ranges, QuantizedAttrs{weight.bits, weight.columns});
  if (const Tensor addend = autocast::narrowed(bias); addend.defined()) {
    require_shape("linear", "bias", bias.spec(), {rows});
    require_same_dtype("linear", input.spec(), addend.spec());
    y = std::move(y) + addend;
  }
  return reshape(y, with_size(x.shape(), -1, rows));
}

}  // namespace reel
