// Two fused ops for a batch norm whose result goes only to a max pool. Neither that result nor its gradient is stored.
// The pool's windows must lie side by side, with no padding.
#pragma once

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

struct PooledNormAttrs {
  /// A pixel's position in its window is stored as a u8.
  static constexpr int64_t largest_window = 256;

  Window window;
  double eps;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(PooledNormAttrs, window.image), REEL_FIELD(PooledNormAttrs, window.kernel),
                      REEL_FIELD(PooledNormAttrs, eps)};
  }
};

namespace fused {

/// (x, weight, bias) gives (pooled, mean, variance, winners, choices, exact). `winners` holds the element of x that won
/// each window, and `choices` holds its position there. `exact` holds the statistics before rounding, as f64[2,
/// channels]: the mean's rounding error, and the variance.
extern const Op pooled_norm;

/// (grad, x, weight, mean, winners, choices, exact) gives the gradients of (x, weight, bias).
extern const Op pooled_norm_backward;

}  // namespace fused
}  // namespace reel
