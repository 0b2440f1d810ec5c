// The conversion that composite ops and decompositions start with.
#pragma once

#include "reel/core/tensor.h"

namespace reel {

/// f16 and bf16 as f32, with or without Autocast. Any other tensor stays as it is.
inline Tensor in_compute_dtype(const Tensor& x) { return x.astype(compute_dtype(x.dtype())); }

}  // namespace reel
