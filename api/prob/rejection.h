// Rejection sampling for a whole tensor.
#pragma once

#include <functional>

#include "reel/core/tensor.h"

namespace reel::prob::detail {

struct Proposal {
  Tensor value;     ///< f64.
  Tensor rejected;  ///< False for a NaN, so that the loop ends.
};

/// For each element that is `wanted`, the first proposal that is not rejected; and 0 for the others. The number of
/// rounds grows with the logarithm of the number of elements.
Tensor first_accepted(const Tensor& wanted, const std::function<Proposal()>& propose);

/// The logarithms of uniform f64 values in (0, 1].
Tensor log_uniform_noise(const Shape& shape, Device device);

}  // namespace reel::prob::detail
