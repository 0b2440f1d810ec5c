// The floating-point dtype that tensors get when none is named.
#pragma once

#include "reel/core/dtype.h"

#pragma GCC visibility push(default)

namespace reel {

/// The default dtype, which starts as f32. It is the dtype of `tensor({0.1})`, `zeros({3})` and a new layer's weights.
/// Division and real functions such as `exp` also return it for integer inputs. It does not affect an op that has a
/// floating-point tensor among its inputs.
DType default_dtype();

/// Sets the default dtype to f32 or f64, for all threads.
void set_default_dtype(DType dtype);

}  // namespace reel

#pragma GCC visibility pop
