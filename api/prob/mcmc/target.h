// A user's density as the chains see it: a function of one unconstrained vector.
#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "reel/prob/mcmc/particle.h"
#include "reel/prob/mcmc/samplers.h"

namespace reel::prob::mcmc {

class Target {
 public:
  /// Checks the start, and the density at the start. A Target keeps a reference to `log_density`.
  Target(std::string_view caller, const detail::FlatDensity& log_density, const std::vector<Tensor>& start,
         std::vector<std::string> names, const std::map<std::string, Bijector>& constraints);

  std::string_view caller() const { return caller_; }
  const std::vector<std::string>& names() const { return names_; }
  Device device() const { return device_; }
  DType dtype() const { return dtype_; }  ///< The widest dtype among the parameters.
  int64_t size() const { return std::ssize(start_); }
  ConstRow start() const { return start_; }

  /// Returns the log-density, including the constraints' log-determinants, and its gradient. The position and both
  /// results are f64.
  std::pair<Tensor, Tensor> value_and_gradient(const Tensor& position) const;

  /// Returns the constrained parameters. Each keeps the leading axes of `positions`, whose last axis is the vector.
  std::vector<Tensor> parameters(const Tensor& positions) const;

 private:
  struct Part {
    TensorSpec spec;  // Unconstrained.
    std::optional<Bijector> constraint;
  };

  void add_part(const std::string& name, const Tensor& value, std::optional<Bijector> constraint);
  void check_start() const;
  std::vector<Tensor> split(const Tensor& positions) const;

  std::string_view caller_;
  const detail::FlatDensity& log_density_;
  std::vector<std::string> names_;
  Device device_ = Device::cpu();
  DType dtype_ = DType::f32;
  std::vector<Part> parts_;
  Vector start_;
};

}  // namespace reel::prob::mcmc
