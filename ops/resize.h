// Changing the size of images, as PyTorch's interpolate does.
#pragma once

#include <cstdint>

#include "reel/core/tensor.h"
#include "reel/ops/size2d.h"

#pragma GCC visibility push(default)

namespace reel {

enum class ResizeMode : uint8_t {
  nearest,   ///< Copies the input pixel that holds the output pixel's top left corner. Takes any dtype.
  bilinear,  ///< Blends the four input pixels around the output pixel's centre, without antialiasing.
};

struct ResizeOptions {
  ResizeMode mode = ResizeMode::nearest;

  /// For `bilinear`: aligns the centres of the corner pixels of input and output, instead of the images' edges.
  bool align_corners = false;
};

/// Resizes images to a new height and width. `x` is [batch, channels, height, width], or one image without the batch
/// axis. A NaN or an infinity reaches only the output pixels that give it a weight above 0.
Tensor resize(const Tensor& x, Size2d size, const ResizeOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
