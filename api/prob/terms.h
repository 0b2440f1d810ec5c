// Pieces that the formulas of several distributions share, and the ops that formulas are written in. On valid input
// none of them makes a NaN, in a value or a gradient, and their infinities come from constants.
#pragma once

#include <numbers>

// IWYU pragma: begin_exports
#include "reel/ops/activation.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/special_functions.h"
#include "reel/ops/view.h"
#include "reel/prob/signature.h"
// IWYU pragma: end_exports

namespace reel::prob::detail {

inline constexpr double pi = std::numbers::pi;
inline constexpr double log_2 = std::numbers::ln2;
inline constexpr double log_pi = 1.1447298858494001741;
inline constexpr double log_sqrt_2pi = (log_2 + log_pi) / 2;

inline constexpr Signature::Condition low_below_high{"low must be less than high",
                                                     [](In low, In high) { return low < high; }};

/// `log(x)` and `log(1 - x)`, with a gradient of 0 where they are -inf.
Tensor guarded_log(In x);
Tensor guarded_log_complement(In x);

/// The slope of `x log(x)` at 0 is -inf, which a softmax or a sigmoid before it would turn into NaN. So the logarithm
/// of the smallest normal number stands in for that of 0: `log_floor` is that number, and `floored_log` uses it.
double log_floor(DType dtype);
Tensor floored_log(In x);

/// `log(1 + x^2)`, without overflow.
Tensor log1p_square(In x);

/// `exp(x)` for f64, which stops at 1e304 and so leaves room for a factor.
inline Tensor bounded_exp(In x) { return exp(minimum(x, 700)); }

/// Whether the sum over the last axis is further from 1 than the rounding of f32 explains.
Tensor sum_is_not_one(In x);

/// `result`, but NaN where `x` is, for a result that does not depend on `x`.
Tensor keeping_nan(In x, In result);

/// Standard values in the dtype and on the device of `like`.
inline Tensor uniform_noise(const Shape& shape, In like) { return random::uniform(shape, like.dtype(), like.device()); }
inline Tensor normal_noise(const Shape& shape, In like) { return random::normal(shape, like.dtype(), like.device()); }

}  // namespace reel::prob::detail
