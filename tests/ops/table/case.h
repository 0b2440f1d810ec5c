// The cases of the op table: each row, on each of its samples from tests/ops/reference/, in each dtype.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "tests/ops/table/rows.h"

namespace reel::testing {

using Function = std::function<Tensor(Inputs&)>;

/// What a case's inputs are like. Only `large` ones have more than a few dozen elements.
enum class Kind : uint8_t { ordinary, non_finite, empty, large };

/// An output, and the gradient of each floating-point input if a gradient of the output was given.
struct Outcome {
  Tensor output;
  std::vector<Tensor> gradients;
};

/// What the reference keeps of a large result: the sum of its elements times random weights, and the sum of the
/// magnitudes of those terms.
struct Fingerprint {
  Shape shape;
  double sum = 0;
  double magnitude = 0;
};

struct Case {
  Function function;
  DType dtype = DType::f32;         ///< The dtype of every input except indices and masks.
  DType result_dtype = DType::f32;  ///< The dtype of the reference's output.
  std::vector<Tensor> inputs;
  Tensor output_gradient;  ///< Undefined if the case has no gradients.
  bool smooth = true;      ///< Whether finite differences can give the gradients.
  bool depends_on_data = false;

  /// The reference's results, for a case that is not large.
  Outcome expected;

  /// For a large case: the fingerprint of PyTorch's output, and then those of its gradients. Floats were computed from
  /// f64 inputs.
  std::vector<Fingerprint> fingerprints;
};

/// Calls `check` on each case of a kind, or on those in the given dtypes. A failure or an exception names its case,
/// and the other cases still run.
void for_each_case(Kind kind, const std::function<void(const Case&)>& check);
void for_each_case(Kind kind, const std::set<DType>& dtypes, const std::function<void(const Case&)>& check);

/// The names of the rows that the reference files have samples for.
std::set<std::string> referenced_rows();

/// The `sum` of the fingerprint of `x`.
double weighted_sum(const Tensor& x);

}  // namespace reel::testing
