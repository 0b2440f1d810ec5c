// Smooth one-to-one maps from unconstrained numbers onto a support, with their log-determinants.
#pragma once

#include <cstdint>
#include <string_view>

#include "reel/ops/operand.h"
#include "reel/prob/parameter.h"

#pragma GCC visibility push(default)

namespace reel::prob {
namespace detail {
struct BijectorRecord;
}

/// If `y = forward(x)` has the log-density `f(y)`, then `x` has `f(forward(x)) + log_det_jacobian(x)`.
class Bijector {
 public:
  static Bijector identity();

  /// `loc + scale * x`, for a positive scale.
  static Bijector affine(Parameter loc, Parameter scale);

  /// `exp(x)`.
  static Bijector positive();

  /// `low + (high - low) * sigmoid(x)`, which never rounds to either end.
  static Bijector interval(Parameter low, Parameter high);

  /// Stick-breaking, from vectors of K - 1 numbers to vectors of K positive ones whose sum is 1. Zeros give the centre.
  static Bijector simplex();

  Tensor forward(const Operand& x) const;

  /// NaN for a `y` that no `x` gives or approaches.
  Tensor inverse(const Operand& y) const;

  /// The logarithm of the Jacobian determinant of `forward`: one for each element, or for `simplex` each vector.
  Tensor log_det_jacobian(const Operand& x) const;

  /// The shapes that `forward` and `inverse` give.
  Shape forward_shape(const Shape& x) const;
  Shape inverse_shape(const Shape& y) const;

  /// How many of the last axes it maps as one: 1 for `simplex`, and otherwise 0.
  int64_t event_ndim() const;

  /// "Bijector::positive" and so on.
  std::string_view name() const;

 private:
  friend class TransformedDistribution;
  explicit Bijector(const detail::BijectorRecord& record, detail::Parameters::List parameters = {});

  // Bools, one for each event: whether no finite `x` gives `y`. They are false for NaN.
  Tensor misses(const Operand& y) const;

  Shape broadcast(const Shape& shape, int64_t growth) const;

  const detail::BijectorRecord* record_;
  detail::Parameters parameters_;
};

}  // namespace reel::prob

#pragma GCC visibility pop
