// Random tensors, from the counter-based generator Philox4x32-10. Each device has its own generator state, which is a
// Variable that all threads share. The same seed gives the same bits on every device, for any number of threads.
#pragma once

#include <concepts>
#include <cstdint>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/core/mistakes.h"
#include "reel/core/scalar.h"
#include "reel/core/tensor.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel::detail {

Tensor random_integers(const Shape& shape, Scalar low, Scalar high, DType dtype, Device device);

}  // namespace reel::detail

namespace reel::random {

/// Restarts the random stream of every device from a seed. Until the first call, the seed is 0.
void seed(uint64_t value);

/// Restarts the random stream of one device.
void seed(uint64_t value, Device device);

/// The generator's state, an i64[2] that holds the seed and the number of 128-bit blocks drawn so far. Assign an
/// earlier value to it to repeat the draws from there.
Variable state(Device device = default_device());

/// Uniform values in [0, 1).
Tensor uniform(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());

/// Uniform values in [low, high). The range must fit the dtype.
Tensor uniform(const Shape& shape, double low, double high, DType dtype = default_dtype(),
               Device device = default_device());

/// Standard normal values.
Tensor normal(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());

/// Normal values with the given mean and standard deviation.
Tensor normal(const Shape& shape, double mean, double stddev, DType dtype = default_dtype(),
              Device device = default_device());

/// Uniform integers in [low, high). The range may hold up to 2^40 numbers.
Tensor integers(const Shape& shape, int64_t low, int64_t high, DType dtype = DType::i64,
                Device device = default_device());

/// This overload keeps a bound of 2^63 or more from wrapping around to a negative one.
template <std::integral Low, std::integral High>
  requires(dtype_of<Low>() == DType::u64 || dtype_of<High>() == DType::u64)
Tensor integers(const Shape& shape, Low low, High high, DType dtype = DType::i64, Device device = default_device()) {
  return detail::random_integers(shape, low, high, dtype, device);
}

/// Bools that are true with the given probability.
Tensor bernoulli(const Shape& shape, double probability, Device device = default_device());

/// The i64 numbers from 0 to `count - 1` in a random order.
Tensor permutation(int64_t count, Device device = default_device());

template <std::integral Size, class... Rest>
REEL_MISTAKE("a shape goes in braces: write `random::uniform({2, 3})`, or `random::uniform({2, 3}, low, high)`")
Tensor uniform(Size size, const Rest&... rest);
template <std::integral Size, class... Rest>
REEL_MISTAKE("a shape goes in braces: write `random::normal({2, 3})`, or `random::normal({2, 3}, mean, stddev)`")
Tensor normal(Size size, const Rest&... rest);

}  // namespace reel::random

namespace reel {

/// Zeroes each element with the given probability, and scales the others so that the expectation stays the same.
Tensor dropout(const Tensor& x, double probability);

}  // namespace reel

#pragma GCC visibility pop
