// The floating-point dtype that tensors get when none is named.
#pragma once

#include "reel/core/dtype.h"

namespace reel {

/// f32, until it is set. It is the dtype of `tensor({0.1})`, `zeros({3})` and a new layer's weights, and of what a real
/// function or a division gives for integers. It changes no result that has a floating-point tensor among its inputs.
DType default_dtype();

/// Sets it, for all threads, to f32 or f64.
void set_default_dtype(DType dtype);

}  // namespace reel
