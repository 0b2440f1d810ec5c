// Initialisers, with the definitions of PyTorch's. Each assigns to a Variable, and draws from `reel::random`.
//
// A weight is [out, in, kernel...]. Its fan-in is `in`, and its fan-out `out`, times the size of the kernel.
#pragma once

#include <cstdint>

#include "reel/core/scalar.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel::nn::init {

void constant(const Variable& variable, Scalar value);
void zeros(const Variable& variable);
void ones(const Variable& variable);

void uniform(const Variable& variable, double low = 0, double high = 1);
void normal(const Variable& variable, double mean = 0, double stddev = 1);

/// The normal distribution between two bounds. They are values, and not multiples of `stddev`.
void trunc_normal(const Variable& variable, double mean = 0, double stddev = 1, double low = -2, double high = 2);

/// `linear` also stands for a convolution.
enum class Nonlinearity : uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };

/// The factor that makes up for the variance that a nonlinearity takes away.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// A standard deviation of `gain * sqrt(2 / (fan-in + fan-out))`.
void xavier_uniform(const Variable& weight, double gain = 1);
void xavier_normal(const Variable& weight, double gain = 1);

enum class FanMode : uint8_t { fan_in, fan_out };

struct KaimingOptions {
  double negative_slope = 0;  ///< PyTorch's `a`.
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

/// A standard deviation of `gain / sqrt(fan)`.
void kaiming_uniform(const Variable& weight, const KaimingOptions& options = {});
void kaiming_normal(const Variable& weight, const KaimingOptions& options = {});

/// With all axes but the first merged, the rows or the columns, whichever are fewer, are orthogonal and of length
/// `gain`.
void orthogonal(const Variable& weight, double gain = 1);

}  // namespace reel::nn::init

#pragma GCC visibility pop
