// The conversions by which ops choose the precision that they compute in.
#pragma once

#include "reel/core/autocast.h"
#include "reel/core/tensor.h"

namespace reel {

/// f16 and bf16 as f32, with or without Autocast. Any other tensor stays as it is.
inline Tensor in_compute_dtype(const Tensor& x) { return x.astype(compute_dtype(x.dtype())); }

}  // namespace reel

// An op's public function follows Autocast itself, instead of leaving that to an interceptor. So the conversion comes
// before the function checks its dtypes, and a composite such as `linear` stays in one dtype throughout.
namespace reel::autocast {

/// For an op that gains from a narrow float; and for one that needs f32. Both leave an undefined tensor as it is.
inline Tensor narrowed(const Tensor& x) {
  if (!x.defined() || compute_dtype(x.dtype()) != DType::f32) return x;
  return x.astype(Autocast::dtype().value_or(x.dtype()));
}
inline Tensor widened(const Tensor& x) {
  return x.defined() && is_half(x.dtype()) && Autocast::dtype() ? x.astype(DType::f32) : x;
}

}  // namespace reel::autocast
