#include "reel/ops/internal/rules.h"

#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/view.h"

namespace reel {

Tensor alias(const Tensor& x) { return dispatch_one(prim::reshape, {&x}, x.shape()); }

Tensor repeated_zero(const TensorSpec& spec) {
  return broadcast_to(scalar_tensor(0, spec.dtype, spec.device), spec.shape);
}

Tensor add_defined(Tensor a, Tensor b) {
  return !a.defined() ? std::move(b) : !b.defined() ? std::move(a) : std::move(a) + std::move(b);
}

Tensor tangents::or_zeros(const Jvp& j, size_t input) {
  return j.has(input) ? j.tangent(input) : repeated_zero(j.input(input).spec());
}

Tensors tangents::linear(const Jvp& j) {
  Tensors inputs;
  for (size_t i = 0; i < j.tangents.size(); ++i) {
    inputs.push_back(is_floating(j.input(i).dtype()) ? or_zeros(j, i) : j.input(i));
  }
  return dispatch_all(j.call.op, inputs, j.call.attrs);
}

Tensors tangents::bilinear(const Jvp& j) {
  const auto product = [&](const Tensor& a, const Tensor& b) {
    return a.defined() && b.defined() ? dispatch_one(j.call.op, {&a, &b}, j.call.attrs) : Tensor();
  };
  Tensor first = product(j.tangent(0), j.input(1));
  return {add_defined(std::move(first), product(j.input(0), j.tangent(1)))};
}

Shape batching::with_examples(int64_t size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

Tensor batching::stacked(const Batch& b, size_t input) {
  return b.has(input) ? b[input] : broadcast_to(b[input], with_examples(b.size, b[input].shape()));
}

Tensors batching::stacked(const Batch& b) {
  Tensors inputs;
  for (size_t i = 0; i < b.inputs.size(); ++i) inputs.push_back(stacked(b, i));
  return inputs;
}

Tensor batching::aligned(const Batch& b, size_t input, int64_t ndim) {
  if (!b.has(input)) return b[input];
  Shape shape = b[input].shape();
  while (shape.ndim() <= ndim) shape.insert(shape.begin() + 1, 1);
  return reshape(b[input], shape);
}

Tensor batching::merged(const Tensor& x, int64_t axis) { return flatten(moveaxis(x, 0, axis), axis, axis + 1); }

Tensor batching::unmerged(const Tensor& x, int64_t size, const Shape& shape, int64_t axis) {
  Shape split = shape;
  split.insert(split.begin() + axis, size);
  return moveaxis(reshape(x, split), axis, 0);
}

Tensors batching::unmerged(const Batch& b, Tensors results) {
  for (size_t i = 0; i < results.size(); ++i) results[i] = unmerged(results[i], b.size, b.outputs[i].shape);
  return results;
}

Tensors batching::over_leading_axes(const Batch& b) { return dispatch_all(b.call.op, stacked(b), b.call.attrs); }

Tensors batching::over_first_axis(const Batch& b) {
  Tensors inputs = stacked(b);
  for (Tensor& input : inputs) input = merged(input);
  return unmerged(b, dispatch_all(b.call.op, inputs, b.call.attrs));
}

Tensors batching::reduction(const Batch& b) {
  auto attrs = b.call.attrs.as<ReduceAttrs>();
  attrs.axes.bits <<= 1;
  return dispatch_all(b.call.op, b.inputs, attrs);
}

Tensors batching::along_axis(const Batch& b) {
  Shape words = b.call.attrs.integers();
  ++words[0];
  return dispatch_all(b.call.op, stacked(b), words);
}

}  // namespace reel
