// The dtypes that ops compute in.
#pragma once

#include "reel/core/autocast.h"
#include "reel/core/tensor.h"

namespace reel {

/// Converts f16 and bf16 to f32, with or without Autocast. Returns any other tensor as it is.
inline Tensor in_compute_dtype(const Tensor& x) { return x.astype(compute_dtype(x.dtype())); }

/// The dtype of a sum or a product of many elements. It is i64 for bools and for the integers that i64 holds. Floats
/// and u64 keep their dtype.
constexpr DType total_dtype(DType dtype) { return detail::holds(DType::i64, dtype) ? DType::i64 : dtype; }

// An op's public function applies Autocast itself, instead of leaving that to an interceptor. The conversion then comes
// before the function checks its dtypes, and a composite such as `linear` stays in one dtype throughout.
namespace autocast {

/// For an op that is faster in f16 or bf16: under Autocast, converts f32, f16 and bf16 to Autocast's dtype. `x` may be
/// undefined.
inline Tensor narrowed(const Tensor& x) {
  if (!x.defined() || compute_dtype(x.dtype()) != DType::f32) return x;
  return x.astype(Autocast::dtype().value_or(x.dtype()));
}

/// For an op that needs f32: under Autocast, converts f16 and bf16 to f32. `x` may be undefined.
inline Tensor widened(const Tensor& x) {
  return x.defined() && is_half(x.dtype()) && Autocast::dtype() ? x.astype(DType::f32) : x;
}

}  // namespace autocast
}  // namespace reel
