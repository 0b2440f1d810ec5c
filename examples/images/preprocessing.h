// From a picture to a network's input.
#pragma once

#include <array>
#include <cstdint>

#include "examples/images/image.h"
#include "reel/core/tensor.h"

namespace reel::examples {

enum class Interpolation : uint8_t { bilinear, bicubic };

/// Both kinds of crop give f32[3, size, size] on the CPU. They antialias when shrinking, with Pillow's arithmetic.
struct Preprocessing {
  int64_t size = 224;
  double crop_share = 0.875;
  Interpolation interpolation = Interpolation::bicubic;
  std::array<float, 3> mean = {0.485F, 0.456F, 0.406F};
  std::array<float, 3> stddev = {0.229F, 0.224F, 0.225F};

  /// For evaluation, as in timm: the central square whose side is `crop_share` of the picture's shorter one.
  Tensor centre_crop(const Image& image) const;

  /// For training: a random part of the picture, a little stretched, and mirrored half of the time.
  Tensor random_crop(const Image& image) const;
};

}  // namespace reel::examples
