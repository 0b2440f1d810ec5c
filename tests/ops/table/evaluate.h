// Running a row, and comparing what it gives.
#pragma once

#include <vector>

#include "tests/ops/table/case.h"
#include "tests/support/expect.h"

namespace reel::testing {

/// Computes the output. Computes the gradients too, unless `output_gradient` is undefined.
Outcome evaluate(const Function& function, std::vector<Tensor> inputs, const Tensor& output_gradient = {});
Outcome evaluate(const Case& c);

/// The floating-point tensors among `inputs`.
std::vector<Tensor> differentiable(const std::vector<Tensor>& inputs);

/// A relative tolerance, with room for the rounding of terms as large as 1 or as the largest finite expected value.
Tolerance scaled_tolerance(double relative, const Tensor& expected);

/// Checks each tensor with the scaled tolerance of its dtype.
void expect_same_outcome(const Outcome& actual, const Outcome& expected);

}  // namespace reel::testing
