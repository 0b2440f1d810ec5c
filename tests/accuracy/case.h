// The cases of the accuracy sweep, which tools/reference/accuracy_sweep.py lists and runs in PyTorch.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::testing {

/// Noise, scaled and then shifted.
struct NoiseSpec {
  std::vector<int64_t> shape;
  double scale = 1, shift = 0;
  bool relu = false, channels_last = false;
};

/// f32 values with the bits that the Python script gets from the same seed.
Tensor noise(const NoiseSpec& spec, uint64_t seed);

/// The norm of PyTorch's f64 values, and the norm of its f32 values' error relative to that.
struct PyTorchResult {
  double norm, error;
};

struct AccuracyCase {
  std::string function;
  std::vector<NoiseSpec> inputs;
  std::map<std::string, int64_t> options;
  bool quick;
  std::vector<PyTorchResult> results;  ///< Of the value, and then of each input's gradient if those are checked.

  /// Such as "conv2d [1, 512, 7, 7] [512, 512, 3, 3] padding=1".
  std::string name() const;

  /// Reel's counterpart of the function.
  Tensor operator()(const std::vector<Tensor>& x) const;
};

std::vector<AccuracyCase> accuracy_cases();

}  // namespace reel::testing
