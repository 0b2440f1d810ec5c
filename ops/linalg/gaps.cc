// The derivatives of eigenvectors and singular vectors divide by the gaps between the values. This file does those
// divisions. Where two values are equal up to rounding (a "tie"), the quotient is one rounding error over another. It
// is then replaced with its limit if that is known, and otherwise with NaN.

#include <algorithm>
#include <cmath>

#include "reel/core/interceptor.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/linalg/matrices.h"
#include "reel/ops/reduction.h"

namespace reel::linalg {
namespace {

// `x` has one number for each value. gaps_of combines those numbers as `gap` combines the values. totals_of adds up the
// numbers of the values that take part in each gap.
Tensor gaps_of(const Tensor& x, Gap gap) {
  return gap == Gap::value ? as_row(x) : gap == Gap::sum ? as_row(x) + as_column(x) : as_row(x) - as_column(x);
}
Tensor totals_of(const Tensor& x, Gap gap) { return gaps_of(x, gap == Gap::difference ? Gap::sum : gap); }

Tensor largest_of(const Tensor& magnitudes) { return max(magnitudes, -1, true); }

// Clears the mask's diagonal, since a value forms no pair with itself.
Tensor of_pairs(const Tensor& mask, Gap gap) {
  return gap == Gap::value ? mask : logical_and(mask, logical_not(diagonal_mask(mask)));
}

// Whether the values are on the host, and no gap is anywhere near a tie. This allows a fast path: for small matrices,
// handling ties would add half to the time of an eager gradient.
bool are_far_apart(const Tensor& values, Gap gap) {
  if (!is_on_host(values)) return false;
  const Interceptor::Bypass bypass;
  const std::vector<double> all = values.to_vector<double>();
  const auto count = static_cast<size_t>(values.shape()[-1]);
  const double near = std::cbrt(finfo(values.dtype()).eps);
  for (size_t first = 0; first < all.size(); first += count) {
    const std::span<const double> sorted = std::span(all).subspan(first, count);
    const double least = near * std::max(std::abs(sorted.front()), std::abs(sorted.back()));
    const auto are_close = [&](double a, double b) { return std::abs(gap == Gap::sum ? a + b : a - b) <= least; };
    if (gap == Gap::value ? sorted.back() <= least : std::ranges::adjacent_find(sorted, are_close) != sorted.end()) {
      return false;
    }
  }
  return true;
}

Tensor over_wide_gaps(const Tensor& x, const Tensor& values, Gap gap) {
  return x / (gap == Gap::value ? as_row(values) : where(diagonal_mask(x), INFINITY, gaps_of(values, gap)));
}

// The gaps, and which of them are lost in rounding.
struct Ties {
  // Any gap up to `floor` times the largest value counts as a tie.
  Ties(const Tensor& values, Gap gap, double floor) : gaps(gaps_of(values, gap)), widths(abs(stop_gradient(gaps))) {
    const double eps = finfo(values.dtype()).eps, root = std::sqrt(static_cast<double>(values.shape()[-1]));
    // This threshold leaves the derivative a quarter of its digits, given that each quotient is only one element of it.
    relative = std::max(std::pow(eps, 0.75) / root, 2 * eps);
    const double solver_error = 32 * root * finfo(DType::f64).eps;
    const Tensor magnitudes = abs(stop_gradient(values));
    top = largest_of(magnitudes);
    is_tie = widths <= totals_of(relative * magnitudes + std::max(floor, solver_error) * top, gap);
  }

  // The quotient is NaN where it is unknown, and 0 at the other ties.
  Tensor divide(const Tensor& x, const Tensor& is_unknown) const {
    return x / where(is_unknown, NAN, where(is_tie, INFINITY, gaps));
  }

  Tensor gaps, widths, top, is_tie;
  double relative;
};

// At an exact tie, the result may depend on the vectors although their gradient is 0, as for log(a) at the identity.
// The values' gradients reveal that: either they differ between the two tied values, or the vectors have no gradient at
// all.
Tensor hides_dependence(const Ties& ties, Gap gap, const SpectralGradients& gradients) {
  const Tensor slopes = stop_gradient(gradients.of_values), magnitudes = abs(slopes);
  const Tensor margin = std::sqrt(finfo(slopes.dtype()).eps) * largest_of(magnitudes);
  const Tensor alone = where(largest_of(gradients.of_vectors) == 0, magnitudes, 0);
  return logical_and(ties.widths == 0, abs(gaps_of(slopes, gap)) + totals_of(alone, gap) > as_row(margin));
}

}  // namespace

// Forward mode cannot know how a tangent will be used. So the tangent is NaN wherever rounding the matrix could close
// the gap.
Tensor tangent_over_gaps(const Tensor& x, const Tensor& values, Gap gap) {
  if (x.size() == 0) return x;
  if (are_far_apart(values, gap)) return over_wide_gaps(x, values, gap);
  const Ties ties(values, gap, finfo(values.dtype()).eps);
  return ties.divide(x, of_pairs(logical_and(ties.is_tie, x != 0), gap));
}

Tensor gradient_over_gaps(const Tensor& x, const Tensor& values, Gap gap, const SpectralGradients& gradients) {
  if (x.size() == 0) return x;
  if (are_far_apart(values, gap)) return over_wide_gaps(x, values, gap);
  const Ties ties(values, gap, 0);
  const double eps = finfo(values.dtype()).eps;
  const Tensor fixed = stop_gradient(x), sizes = totals_of(gradients.of_vectors, gap);
  const Tensor largest = largest_of(gradients.of_vectors);

  if (!gradients.of_values.defined()) {
    // `x` is the change of the result as a pair of vectors rotates. If that is only rounding noise, as for U Vh or a
    // projector, the result does not depend on the rotation, and the quotient is 0. Subtracting the noise, instead of
    // replacing `x` with 0, keeps the higher derivatives.
    const Tensor is_noise = abs(fixed) <= 4 * eps * where(ties.is_tie, 64 * as_row(largest), sizes);
    Tensor is_unknown = where(is_noise, false, ties.is_tie);
    if (gradients.lone_basis.defined()) {
      // If the vectors are coordinate axes, a change of 0 proves nothing. Their plain sum, for example, is at its peak
      // there, and yet changes with any rotation.
      const Tensor is_used_axis = logical_and(column_sizes(gradients.lone_basis) == 1, gradients.of_vectors > 0);
      is_unknown = where(as_row(is_used_axis), of_pairs(ties.is_tie, gap), is_unknown);
    }
    return ties.divide(x - where(is_noise, fixed, 0), is_unknown);
  }

  // The limit would need the second derivative of the caller's function of the values, which the gradients do not give.
  const Tensor scale = largest / ties.top + largest_of(abs(stop_gradient(gradients.of_values)));
  const Tensor drowns_the_rest =
      logical_and(abs(fixed) <= 4 * eps * sizes, sizes > ties.widths * as_row(scale * (8 / ties.relative)));
  const Tensor is_lost = where(ties.is_tie, sizes > 0, drowns_the_rest);
  return ties.divide(x, of_pairs(logical_or(is_lost, hides_dependence(ties, gap, gradients)), gap));
}

Tensor column_sizes(const Tensor& a) { return height(a) == 0 ? sum(a, -2) : max(abs(stop_gradient(a)), -2); }

}  // namespace reel::linalg
