// Densities at points where they are 0. The log-density is -inf there and has no slope, but a mixture that adds such a
// density to others needs the density's slope.
#pragma once

#include <vector>

#include "reel/prob/signature.h"

namespace reel::prob::detail {

/// The density `factor * exp(log)`. Each element of the factor is 1 or 0. A 0 carries the first and second derivatives
/// of the term that vanishes there. An undefined factor means 1.
struct Density {
  Tensor log;
  Tensor factor = {};
};

/// The product of two such factors, either of which may be undefined.
Tensor product_of_factors(In a, In b);

/// The product of a factor's elements over its last `count` axes.
Tensor product_of_factors(In factors, int64_t count);

/// The sum of densities over the last axis. `nested` says that the result goes into another such sum. Only then does a
/// result of 0 keep a slope that is too small for the dtype.
Density sum_of_densities(const Density& terms, bool nested);

/// Handles the terms `base^exponent` of a density where their base is 0. A formula takes its logarithms through this
/// class, which leaves those terms out, and puts them back into the final result.
class Zeros {
 public:
  Zeros(int64_t event_ndim, bool has_poles) : event_ndim_(event_ndim), has_poles_(has_poles) {}

  /// Returns `log(base)`, but 0 where the base is 0.
  Tensor log(In base, In exponent);

  /// Like `log`, for the base `1 - complement`.
  Tensor log_complement(In complement, In exponent);

  /// Like `log`, for a base whose logarithm is already known.
  Tensor finite(In logarithm, In exponent);

  /// The log-density, given the formula's result. If a point has both a zero and a pole, the zero wins.
  Tensor log_density(Tensor rest) const;

  /// Like log_density, with the zeros kept in the factor.
  Density density(Tensor rest) const;

 private:
  struct Power {
    Tensor base, exponent, is_zero;
  };

  Tensor in_event(In power_is_zero, In condition) const;
  Tensor with_poles(Tensor rest) const;

  int64_t event_ndim_;
  bool has_poles_;
  std::vector<Power> powers_;
};

}  // namespace reel::prob::detail
