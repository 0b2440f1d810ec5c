// The dispatcher. Every op passes through the interceptors, innermost first, and then its shape rule and its kernel.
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

/// Returns `f(call)` for a Call of `op` on `inputs`.
auto with_call(const Op& op, std::span<const Tensor> inputs, const Attrs& attrs, const auto& f) {
  InlineVector<const Tensor*, 8> pointers;
  for (const Tensor& input : inputs) pointers.push_back(&input);
  return f(Call{op, pointers, attrs});
}

/// Runs an op on a list of any length.
inline Tensors dispatch_all(const Op& op, std::span<const Tensor> inputs, const Attrs& attrs = {}) {
  return with_call(op, inputs, attrs, [](const Call& call) { return dispatch(call); });
}

/// The specs of an op's outputs, for inputs and attributes that nothing has checked yet, such as those in a file.
/// Throws unless they pass the op's `arity`, `check` and `infer`.
Specs infer_untrusted(const Op& op, std::span<const TensorSpec> inputs, const Attrs& attrs);

namespace detail {
Tensor dispatch_with_recipes(const Call& call);  // Defined in ops/internal/numbers.cc.
}

/// Runs an op that has one result. If the inputs came from C++ numbers alone, the result keeps a recipe for its values
/// in double precision.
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
