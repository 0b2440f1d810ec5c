// The files of expected values hold pictures' files as u8 tensors.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::testing {

inline std::string as_bytes(const Tensor& file) {
  const std::vector<uint8_t> bytes = file.to_vector<uint8_t>();
  return {bytes.begin(), bytes.end()};
}

}  // namespace reel::testing
