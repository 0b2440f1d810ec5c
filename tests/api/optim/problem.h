// A small regression, and PyTorch's results for it. tools/reference/optimizers.py defines the same problem.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "reel/core/variable.h"
#include "reel/state.h"
#include "tests/support/expect.h"

namespace reel::testing {

/// The fixture has twelve digits.
inline constexpr Tolerance like_pytorch{.relative = 1e-9, .absolute = 1e-11};

/// The f64 numbers on the line of pytorch.txt with this name.
Tensor from_pytorch(const std::string& name);

struct Problem {
  explicit Problem(DType dtype = DType::f64);

  std::vector<Variable> parameters() const { return {weight, bias, gain}; }
  NamedVariables state() const { return {{"weight", weight}, {"bias", bias}, {"gain", gain}}; }

  /// Six rows of inputs and targets.
  Tensor batch(int64_t number) const;
  Tensor loss(const Tensor& rows) const;

  /// The parameters' elements in one f64 vector.
  Tensor values() const;

  /// Freezes the weight until step 5, and the gain from step 10 until step 15.
  void freeze_for_a_while(int64_t step) const;

  Variable weight, bias, gain;
};

struct Plan {
  bool traced = false;
  int64_t batches = 1;  ///< In each step.
  bool freezes = false;
};

/// Gives `step` the batches of 20 steps, and returns the loss of each step's last one. Checks the number of traces.
Tensor losses_of(const Problem& problem, const std::function<Tensor(const Tensor&)>& step, const Plan& plan);

/// The states of several objects, under names that do not clash.
NamedVariables joined_state(const std::vector<NamedVariables>& states);

void expect_same_bits(const NamedVariables& actual, const NamedVariables& expected);

}  // namespace reel::testing
