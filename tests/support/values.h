// Short ways to write a tensor in a test, and to ask about one.
#pragma once

#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"

namespace reel::testing {

inline Tensor f64(const Literal& values) { return tensor(values, DType::f64); }
inline bool all_nan(const Tensor& x) { return all(isnan(x)).item<bool>(); }

}  // namespace reel::testing
