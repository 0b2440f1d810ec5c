// Terms that the formulas of several distributions share, and the ops that formulas are written in. On valid input, no
// term makes a NaN in a value or a gradient, and any infinity comes from a constant.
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

/// The logarithm of the dtype's smallest normal number, which stands in for log(0). The true slope of `x log(x)` at 0
/// is -inf, which a softmax or a sigmoid before it would turn into NaN.
double log_floor(DType dtype);

/// `log(x)`, but log_floor where `x` is 0.
Tensor floored_log(In x);

/// `log(1 + x^2)`, without overflow.
Tensor log1p_square(In x);

/// `exp(x)` for f64, capped at 1e304 so that multiplying by a factor does not overflow.
inline Tensor bounded_exp(In x) { return exp(minimum(x, 700)); }

/// Whether the sum over the last axis is further from 1 than the rounding of f32 explains.
Tensor sum_is_not_one(In x);

/// Returns `result`, but NaN where `x` is NaN. It is for a result that does not otherwise depend on `x`.
Tensor keeping_nan(In x, In result);

/// Standard uniform or normal draws, in the dtype and on the device of `like`.
inline Tensor uniform_noise(const Shape& shape, In like) { return random::uniform(shape, like.dtype(), like.device()); }
inline Tensor normal_noise(const Shape& shape, In like) { return random::normal(shape, like.dtype(), like.device()); }

}  // namespace reel::prob::detail
