// Random tensors, from the counter-based generator Philox4x32-10. Each device has a state of its own, which is a
// Variable that all threads share. The same seed gives the same bits on every device, for any number of threads.
#pragma once

#include <cstdint>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/core/tensor.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel::random {

/// Starts every device's stream again; and one device's. Until then, the seed is 0.
void seed(uint64_t value);
void seed(uint64_t value, Device device);

/// The generator's state, i64[2]: the seed, and the number of 128-bit blocks drawn. Assign to it to go back.
Variable state(Device device = default_device());

/// Values in [0, 1); and in [low, high), which must fit the dtype.
Tensor uniform(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());
Tensor uniform(const Shape& shape, double low, double high, DType dtype = default_dtype(),
               Device device = default_device());

/// Standard normal values; and normal ones with the given mean and standard deviation.
Tensor normal(const Shape& shape, DType dtype = default_dtype(), Device device = default_device());
Tensor normal(const Shape& shape, double mean, double stddev, DType dtype = default_dtype(),
              Device device = default_device());

/// Whole numbers in [low, high), of which there may be up to 2^40.
Tensor integers(const Shape& shape, int64_t low, int64_t high, DType dtype = DType::i64,
                Device device = default_device());

/// Bools that are true with the given probability.
Tensor bernoulli(const Shape& shape, double probability, Device device = default_device());

/// The i64 numbers from 0 to `count - 1` in a random order.
Tensor permutation(int64_t count, Device device = default_device());

}  // namespace reel::random

namespace reel {

/// Zeroes each element with the given probability, and scales the others so that the expectation stays the same.
Tensor dropout(const Tensor& x, double probability);

}  // namespace reel

#pragma GCC visibility pop
