// What convolution and pooling share: the checks of a window, and the unfolding that their decompositions use.
#pragma once

#include <string_view>

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// The height and width of `x`, which must be a floating-point image or a batch of them.
Size2d image_size(std::string_view caller, const TensorSpec& x);

/// Throws unless the window is well formed, and fits the padded image `x` at least once.
void check_window(std::string_view caller, const Window& window, const TensorSpec& x);

/// For an op's `check`: input `i` must be a batch of floating-point images, or of kernels, of this size.
void require_images(const Call& call, size_t i, Size2d size);

inline Shape image_shape(int64_t batch, int64_t channels, Size2d size) {
  return {batch, channels, size.height, size.width};
}

/// What a window reads where it hangs over the edge.
enum class Overhang : uint8_t {
  zero,
  first_pixel,  ///< The window's first pixel inside the image, which changes neither its maximum nor its argmax.
};

/// Converts [batch, channels, height, width] to [batch, channels, pixel of the window, position of the window].
Tensor unfold(const Tensor& images, const Window& window, Overhang overhang = Overhang::zero);

/// The transpose of `unfold`: adds each value to the pixel that `unfold` would have read it from.
Tensor fold(const Tensor& windows, const Window& window, Overhang overhang = Overhang::zero);

}  // namespace reel
