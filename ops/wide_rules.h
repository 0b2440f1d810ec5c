// Derivative rules of elementwise ops that work in f32 for f16 and bf16.
#pragma once

#include "reel/ops/elementwise.h"

namespace reel {

/// What `rule` gives for the call with all its tensors in f32. If the op keeps all its inputs, the output is computed
/// again from them, without its rounding.
Tensor run_in_f32(Rule rule, Vjp& v);

/// For a rule of several steps, whose values could leave the range of f16 or lose digits where its result does not.
/// The result for f16 and bf16 is f32, and autograd rounds it once. `rule` is a lambda that captures nothing.
template <class Lambda>
constexpr Rule wide(Lambda /*rule*/) {
  return [](Vjp& v) { return is_half(v.grad().dtype()) ? run_in_f32(Lambda(), v) : Lambda()(v); };
}

}  // namespace reel
