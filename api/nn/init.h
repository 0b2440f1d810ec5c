// Weight initialisers, defined as in PyTorch. Each assigns to a Variable, and draws from `reel::random`.
//
// A weight is [out, in, kernel...]. Its fan-in is `in` times the kernel's size. Its fan-out is `out` times that size.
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

/// Draws from a normal distribution that is truncated to [low, high]. The bounds are values, not multiples of `stddev`.
void trunc_normal(const Variable& variable, double mean = 0, double stddev = 1, double low = -2, double high = 2);

/// For a convolution without an activation, use `linear`.
enum class Nonlinearity : uint8_t { linear, sigmoid, tanh, relu, leaky_relu, selu };

/// The gain: the factor on the standard deviation that makes up for the variance that a nonlinearity removes.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

/// Xavier (Glorot) initialisation, with a standard deviation of `gain * sqrt(2 / (fan-in + fan-out))`.
void xavier_uniform(const Variable& weight, double gain = 1);
void xavier_normal(const Variable& weight, double gain = 1);

enum class FanMode : uint8_t { fan_in, fan_out };

struct KaimingOptions {
  double negative_slope = 0;  ///< PyTorch's `a`.
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

/// Kaiming (He) initialisation, with a standard deviation of `gain / sqrt(fan)`.
void kaiming_uniform(const Variable& weight, const KaimingOptions& options = {});
void kaiming_normal(const Variable& weight, const KaimingOptions& options = {});

/// Makes the weight an orthogonal matrix times `gain`, with all axes after the first flattened. If the matrix is not
/// square, its rows or its columns are orthogonal, whichever are fewer.
void orthogonal(const Variable& weight, double gain = 1);

}  // namespace reel::nn::init

#pragma GCC visibility pop
