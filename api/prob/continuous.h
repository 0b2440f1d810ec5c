// The continuous distributions, with PyTorch's parameters. Every parameter must be finite. Every parameter except a
// location or a bound must also be positive.
#pragma once

#include "reel/prob/distribution.h"

#pragma GCC visibility push(default)

namespace reel::prob {

class Normal : public Family {
 public:
  Normal(Parameter loc, Parameter scale);
  Tensor loc() const { return parameter(0); }
  Tensor scale() const { return parameter(1); }
};

/// The distribution of `exp(x)`, where `x` is Normal with these parameters.
class LogNormal : public Family {
 public:
  LogNormal(Parameter loc, Parameter scale);
  Tensor loc() const { return parameter(0); }
  Tensor scale() const { return parameter(1); }
};

/// The distribution of `abs(x)`, where `x` is Normal with a location of 0.
class HalfNormal : public Family {
 public:
  explicit HalfNormal(Parameter scale);
  Tensor scale() const { return parameter(0); }
};

/// The Cauchy distribution, which has no mean and no variance.
class Cauchy : public Family {
 public:
  Cauchy(Parameter loc, Parameter scale);
  Tensor loc() const { return parameter(0); }
  Tensor scale() const { return parameter(1); }
};

/// The distribution of `abs(x)`, where `x` is Cauchy with a location of 0. Its mean and variance are infinite.
class HalfCauchy : public Family {
 public:
  explicit HalfCauchy(Parameter scale);
  Tensor scale() const { return parameter(0); }
};

/// Student's t distribution. The variance is infinite for 1 < df <= 2. The mean and the variance are NaN for df <= 1.
class StudentT : public Family {
 public:
  explicit StudentT(Parameter df, Parameter loc = 0, Parameter scale = 1);
  Tensor df() const { return parameter(0); }
  Tensor loc() const { return parameter(1); }
  Tensor scale() const { return parameter(2); }
};

/// Draws are in [low, high), and the support includes both ends.
class Uniform : public Family {
 public:
  Uniform(Parameter low, Parameter high);
  Tensor low() const { return parameter(0); }
  Tensor high() const { return parameter(1); }
  Bijector bijector() const override;
};

class Exponential : public Family {
 public:
  explicit Exponential(Parameter rate);
  Tensor rate() const { return parameter(0); }
};

/// The gamma distribution, whose mean is `concentration / rate`.
class Gamma : public Family {
 public:
  Gamma(Parameter concentration, Parameter rate);
  Tensor concentration() const { return parameter(0); }
  Tensor rate() const { return parameter(1); }
};

/// The distribution of `1 / x`, where `x` is Gamma with these parameters. The mean is infinite for a concentration of
/// at most 1, and the variance for a concentration of at most 2.
class InverseGamma : public Family {
 public:
  InverseGamma(Parameter concentration, Parameter rate);
  Tensor concentration() const { return parameter(0); }
  Tensor rate() const { return parameter(1); }
};

/// The beta distribution, whose mean is `concentration1 / (concentration1 + concentration0)`.
class Beta : public Family {
 public:
  Beta(Parameter concentration1, Parameter concentration0);
  Tensor concentration1() const { return parameter(0); }
  Tensor concentration0() const { return parameter(1); }
};

/// A distribution over vectors as long as the last axis of `concentration`. A vector's sum must be within 1e-5 of 1.
class Dirichlet : public Family {
 public:
  explicit Dirichlet(Parameter concentration);
  Tensor concentration() const { return parameter(0); }
};

/// The covariance of a MultivariateNormal. Give exactly one of the three forms.
struct Covariance {
  Parameter covariance_matrix = {};  ///< Symmetric and positive definite.
  Parameter precision_matrix = {};   ///< The inverse of the covariance.
  Parameter scale_tril = {};         ///< The covariance's lower Cholesky factor. This form is the cheapest.
};

/// A distribution over vectors as long as the last axis of `loc`: `MultivariateNormal(loc, {.scale_tril = factor})`.
class MultivariateNormal : public Family {
 public:
  MultivariateNormal(Parameter loc, const Covariance& covariance);
  Tensor loc() const { return parameter(0); }
  Tensor scale_tril() const;
  Tensor covariance_matrix() const;
  Tensor precision_matrix() const;
};

}  // namespace reel::prob

#pragma GCC visibility pop
