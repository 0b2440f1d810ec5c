// The dispatcher, which every op passes through: interceptors, innermost first, then the shape rule and a kernel.
#pragma once

#include <initializer_list>

#include "reel/core/op.h"

namespace reel {

/// Runs a call. Every result is a new tensor.
Tensors dispatch(const Call& call);

/// Runs an op on a fixed list of inputs: `dispatch(op, {&a, &b}, attrs)`.
inline Tensors dispatch(const Op& op, std::initializer_list<const Tensor*> inputs, const Attrs& attrs = {},
                        Positions donated = {}) {
  return dispatch(Call{op, {inputs.begin(), inputs.size()}, attrs, donated});
}

/// Gives `f(call)` for a Call of `op` on `inputs`.
auto with_call(const Op& op, std::span<const Tensor> inputs, const Attrs& attrs, const auto& f) {
  InlineVector<const Tensor*, 8> pointers;
  for (const Tensor& input : inputs) pointers.push_back(&input);
  return f(Call{op, pointers, attrs});
}

/// Runs an op on a list of any length.
inline Tensors dispatch_all(const Op& op, std::span<const Tensor> inputs, const Attrs& attrs = {}) {
  return with_call(op, inputs, attrs, [](const Call& call) { return dispatch(call); });
}

namespace detail {
Tensor dispatch_with_recipes(const Call& call);  // Defined with the ops.
}

/// `dispatch` for an op with one result, which keeps double precision if the inputs came from C++ numbers alone.
inline Tensor dispatch_one(const Call& call) {
  if (!call.inputs.empty() && call.inputs.back()->node().recipe) [[unlikely]] {
    return detail::dispatch_with_recipes(call);
  }
  return std::move(dispatch(call)[0]);
}
inline Tensor dispatch_one(const Op& op, std::initializer_list<const Tensor*> inputs, const Attrs& attrs = {},
                           Positions donated = {}) {
  return dispatch_one(Call{op, {inputs.begin(), inputs.size()}, attrs, donated});
}

}  // namespace reel
