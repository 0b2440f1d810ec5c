// Changing the size of images, as PyTorch's interpolate does.
#pragma once

#include <cstdint>

#include "reel/core/tensor.h"
#include "reel/ops/size2d.h"

#pragma GCC visibility push(default)

namespace reel {

enum class ResizeMode : uint8_t {
  nearest,   ///< Takes the pixel in which the new one's top left corner lies. For any dtype.
  bilinear,  ///< Blends the four pixels around the new one's centre, with no smoothing when the image shrinks.
};

struct ResizeOptions {
  ResizeMode mode = ResizeMode::nearest;

  /// For `bilinear`: the centres of the corner pixels stay in place, and not the edges of the image.
  bool align_corners = false;
};

/// `x`, [batch, channels, height, width] or one image without the batch axis, with a new height and width.
/// A NaN or an infinity reaches only the pixels that give it a weight above 0.
Tensor resize(const Tensor& x, Size2d size, const ResizeOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
