// Densities at the places where they are 0. The logarithm is -inf there and has no slope, but a mixture that adds such
// a density to others needs that slope.
#pragma once

#include <vector>

#include "reel/prob/signature.h"

namespace reel::prob::detail {

/// The density `factor * exp(log)`. Each element of the factor is 1, or a 0 that has the first and second derivatives
/// of what vanishes there. An undefined factor is 1.
struct Density {
  Tensor log;
  Tensor factor = {};
};

/// The product of such factors: of two, which may be undefined; and over the last `count` axes of one.
Tensor product_of_factors(In a, In b);
Tensor product_of_factors(In factors, int64_t count);

/// The sum over the last axis. Only if it is `nested` in another sum does a result of 0 keep a slope that is too small
/// for the dtype.
Density sum_of_densities(const Density& terms, bool nested);

/// Takes the powers `base^exponent` of a formula out of it where their base is 0, and puts them back afterwards.
class Zeros {
 public:
  Zeros(int64_t event_ndim, bool has_poles) : event_ndim_(event_ndim), has_poles_(has_poles) {}

  /// The logarithm of the base, but 0 where the base is 0. The base is given as itself, as one minus itself, or as its
  /// logarithm.
  Tensor log(In base, In exponent);
  Tensor log_complement(In complement, In exponent);
  Tensor finite(In logarithm, In exponent);

  /// The log-density and the density, from what the formula gave. A zero outweighs a pole.
  Tensor log_density(Tensor rest) const;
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
