// C++ numbers as tensors.
//
// What is computed from C++ numbers alone keeps double precision until it meets a tensor.
//
// Such a result has the default dtype, so that it goes wherever any other tensor does. If that is f32, it also has a
// recipe for its values in f64, which a conversion to f64 follows. Ops pass recipes on, and a bool tensor, such as the
// condition of `where`, does not end one. An integer result has an empty recipe, since its values are exact.
#pragma once

#include "reel/core/scalar.h"
#include "reel/core/tensor.h"

namespace reel {

/// A 0-d tensor that no interceptor has seen. An integer that does not fit `dtype` wraps.
Tensor scalar_tensor(const Scalar& number, DType dtype, Device device);

inline bool has_recipe(const Tensor& tensor) { return tensor.node().recipe != nullptr; }

/// A number as a 0-d tensor, with a recipe if the dtype is f32 or i64.
Tensor number_with_recipe(const Scalar& number, DType dtype, Device device);

/// `mask.astype(dtype)` for bools that are about to meet a number, as in `mask * 0.1`.
Tensor mask_with_recipe(const Tensor& mask, DType dtype);

}  // namespace reel
