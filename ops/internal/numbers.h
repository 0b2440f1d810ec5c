// C++ numbers as tensors.
//
// A result that is computed from C++ numbers alone keeps double precision until it meets a tensor. For example, in
// `x * where(mask, 0.1, 0.2)` an f64 `x` is multiplied by the doubles 0.1 and 0.2, and not by their f32 roundings.
//
// Such a result has the default dtype, so that it works wherever any other tensor does. If that dtype is f32, the
// result also carries a "recipe", which says how to compute its values in f64. A conversion to f64 follows the recipe.
// An op passes recipes on if each of its inputs has a recipe or is bool, as the condition of `where` is. An integer
// result has an empty recipe, since its values are exact.
#pragma once

#include "reel/core/scalar.h"
#include "reel/core/tensor.h"

namespace reel {

/// An integer type that holds every i64 and every u64.
__extension__ using Int128 = __int128;

/// A number's exact value, with any fraction cut off. The number must fit i64 or u64.
inline Int128 to_int128(const Scalar& number) {
  return number.real() > 0 ? Int128{static_cast<uint64_t>(number.integer())} : Int128{number.integer()};
}

/// The inverse of to_int128.
inline Scalar to_scalar(Int128 value) {
  return value < 0 ? Scalar(static_cast<int64_t>(value)) : Scalar(static_cast<uint64_t>(value));
}

/// The exact value of an integer tensor that has one element.
inline Scalar integer_item(const Tensor& x) {
  return is_unsigned_integer(x.dtype()) ? Scalar(x.item<uint64_t>()) : Scalar(x.item<int64_t>());
}

/// A number as a 0-d tensor that no interceptor has seen. An integer that does not fit `dtype` wraps around.
Tensor scalar_tensor(const Scalar& number, DType dtype, Device device);

inline bool has_recipe(const Tensor& tensor) { return tensor.node().recipe != nullptr; }

}  // namespace reel
