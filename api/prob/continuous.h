// The continuous distributions, with PyTorch's parameters. Each must be finite, and but for a location or a bound
// positive.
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

/// The exponential of a Normal with these parameters.
class LogNormal : public Family {
 public:
  LogNormal(Parameter loc, Parameter scale);
  Tensor loc() const { return parameter(0); }
  Tensor scale() const { return parameter(1); }
};

/// The magnitude of a Normal around 0.
class HalfNormal : public Family {
 public:
  explicit HalfNormal(Parameter scale);
  Tensor scale() const { return parameter(0); }
};

/// It has no mean and no variance.
class Cauchy : public Family {
 public:
  Cauchy(Parameter loc, Parameter scale);
  Tensor loc() const { return parameter(0); }
  Tensor scale() const { return parameter(1); }
};

/// The magnitude of a Cauchy around 0. Its mean and variance are infinite.
class HalfCauchy : public Family {
 public:
  explicit HalfCauchy(Parameter scale);
  Tensor scale() const { return parameter(0); }
};

/// Up to 2 degrees of freedom its variance is infinite, and up to 1 that and the mean are NaN.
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

/// Its mean is `concentration / rate`.
class Gamma : public Family {
 public:
  Gamma(Parameter concentration, Parameter rate);
  Tensor concentration() const { return parameter(0); }
  Tensor rate() const { return parameter(1); }
};

/// The reciprocal of a Gamma with these parameters. Its mean is infinite up to a concentration of 1, and its variance
/// up to 2.
class InverseGamma : public Family {
 public:
  InverseGamma(Parameter concentration, Parameter rate);
  Tensor concentration() const { return parameter(0); }
  Tensor rate() const { return parameter(1); }
};

/// Its mean is `concentration1 / (concentration1 + concentration0)`.
class Beta : public Family {
 public:
  Beta(Parameter concentration1, Parameter concentration0);
  Tensor concentration1() const { return parameter(0); }
  Tensor concentration0() const { return parameter(1); }
};

/// Over vectors as long as the last axis of `concentration`, whose sum is within 1e-5 of 1.
class Dirichlet : public Family {
 public:
  explicit Dirichlet(Parameter concentration);
  Tensor concentration() const { return parameter(0); }
};

/// The spread of a MultivariateNormal, in exactly one form.
struct Covariance {
  Parameter covariance_matrix = {};  ///< Symmetric and positive definite.
  Parameter precision_matrix = {};   ///< Its inverse.
  Parameter scale_tril = {};         ///< Its lower Cholesky factor, which is the cheapest.
};

/// `MultivariateNormal(loc, {.scale_tril = factor})`, over vectors as long as the last axis of `loc`.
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
