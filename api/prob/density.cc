#include "reel/prob/density.h"

#include "reel/ops/internal/numbers.h"
#include "reel/prob/terms.h"

namespace reel::prob::detail {

Tensor product_of_factors(In a, In b) { return !a.defined() ? b : !b.defined() ? a : a * b; }

// This avoids `prod`, whose gradient takes running products. A product of more than two zeros has no first or second
// derivative to keep.
Tensor product_of_factors(In factors, int64_t count) {
  if (!factors.defined() || count == 0) return factors;
  const Tensor zeros = where(factors == 0, factors, 0), total = sum_last_axes(zeros, count);
  const Tensor number = sum_last_axes(1 - stop_gradient(factors), count);
  const Tensor pairs = 0.5 * (square(total) - sum_last_axes(square(zeros), count));
  return where(number == 0, 1, where(number == 1, total, where(number == 2, pairs, 0)));
}

Density sum_of_densities(const Density& terms, bool nested) {
  const auto& [logs, factor] = terms;
  const Tensor sizes = stop_gradient(logs);
  const Tensor largest = max(factor.defined() ? where(factor == 0, -infinity, sizes) : sizes, -1);
  const Tensor reference = nested ? where(largest == -infinity, max(sizes, -1), largest) : largest;
  const Tensor shift = where(isfinite(reference), reference, 0);

  // Only a pole, or a term whose factor is 0, lies above the shift. The bound leaves room to add up many such slopes.
  const double bound = logs.dtype() == DType::f64 ? 690 : 69;
  const Tensor distance = logs - expand_dims(shift, -1);
  const Tensor total = sum(product_of_factors(factor, exp(where(distance > bound, bound, distance))), -1);
  const Tensor vanishes = total == 0;
  return {where(largest == infinity, infinity, log(where(vanishes, 1, total)) + shift), where(vanishes, total, 1)};
}

Tensor Zeros::log(In base, In exponent) {
  if (domain::positive.is_known_to_contain(base)) return reel::log(base);
  powers_.push_back({base, exponent, base == 0});
  return reel::log(where(powers_.back().is_zero, 1, base));
}

Tensor Zeros::log_complement(In complement, In exponent) {
  constexpr Domain under_one{.description = "under 1", .high = 1};
  if (under_one.is_known_to_contain(complement)) return log1p(-complement);
  powers_.push_back({1 - complement, exponent, complement == 1});
  return log1p(-where(powers_.back().is_zero, 0, complement));
}

Tensor Zeros::finite(In logarithm, In exponent) {
  if (domain::real.is_known_to_contain(logarithm)) return logarithm;
  powers_.push_back({scalar_tensor(0, logarithm.dtype(), logarithm.device()), exponent, logarithm == -infinity});
  return where(powers_.back().is_zero, 0, logarithm);
}

Tensor Zeros::in_event(In power_is_zero, In condition) const {
  const Tensor both = logical_and(power_is_zero, condition);
  return event_ndim_ == 0 ? both : any(both, -1);
}

Tensor Zeros::with_poles(Tensor rest) const {
  if (!has_poles_) return rest;
  for (const Power& power : powers_) rest = where(in_event(power.is_zero, power.exponent < 0), infinity, rest);
  return rest;
}

Tensor Zeros::log_density(Tensor rest) const {
  rest = with_poles(std::move(rest));
  for (const Power& power : powers_) rest = where(in_event(power.is_zero, power.exponent > 0), -infinity, rest);
  return rest;
}

Density Zeros::density(Tensor rest) const {
  Density result{with_poles(std::move(rest))};
  for (const auto& [base, exponent, is_zero] : powers_) {
    // At 0, the derivatives of the other powers are 0 or infinite.
    const Tensor power = base * where(exponent == 1, 1, where(exponent == 2, base, 0));
    const Tensor factors = where(logical_and(is_zero, exponent > 0), power, 1);
    result.factor = product_of_factors(result.factor, product_of_factors(factors, event_ndim_));
  }
  return result;
}

}  // namespace reel::prob::detail
