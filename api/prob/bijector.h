// Smooth one-to-one maps from unconstrained numbers onto a support, with their log-determinants.
#pragma once

#include <cstdint>
#include <string_view>

#include "reel/ops/operand.h"
#include "reel/prob/parameter.h"

namespace reel::prob::detail {
struct BijectorRecord;
}

#pragma GCC visibility push(default)

namespace reel::prob {

/// A change of variables. If `y = forward(x)` has the log-density `f(y)`, then `x` has the log-density `f(forward(x)) +
/// log_det_jacobian(x)`.
class Bijector {
 public:
  static Bijector identity();

  /// `loc + scale * x`, for a positive scale.
  static Bijector affine(Parameter loc, Parameter scale);

  /// `exp(x)`.
  static Bijector positive();

  /// `low + (high - low) * sigmoid(x)`, which never rounds to either end.
  static Bijector interval(Parameter low, Parameter high);

  /// Stick-breaking. It maps vectors of K - 1 numbers to vectors of K positive numbers whose sum is 1. A vector of
  /// zeros maps to the centre of the simplex.
  static Bijector simplex();

  Tensor forward(const Operand& x) const;

  /// The inverse of `forward`. It is NaN for a `y` that `forward` neither reaches nor approaches.
  Tensor inverse(const Operand& y) const;

  /// The logarithm of the Jacobian determinant of `forward`. There is one value for each element, or for `simplex` one
  /// for each vector.
  Tensor log_det_jacobian(const Operand& x) const;

  /// The shape of `forward(x)` for an `x` of this shape.
  Shape forward_shape(const Shape& x) const;

  /// The shape of `inverse(y)` for a `y` of this shape.
  Shape inverse_shape(const Shape& y) const;

  /// How many trailing axes are mapped together: 1 for `simplex`, and otherwise 0.
  int64_t event_ndim() const;

  /// "Bijector::positive" and so on.
  std::string_view name() const;

 private:
  friend class TransformedDistribution;
  explicit Bijector(const detail::BijectorRecord& record, detail::Parameters::List parameters = {});

  // One bool for each event: whether no finite `x` maps to `y`. It is false for NaN.
  Tensor misses(const Operand& y) const;

  Shape broadcast(const Shape& shape, int64_t growth) const;

  const detail::BijectorRecord* record_;
  detail::Parameters parameters_;
};

}  // namespace reel::prob

#pragma GCC visibility pop
