#include "reel/ops/spatial/windows.h"

#include <algorithm>

#include "reel/core/tensor_memory.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/slicing.h"
#include "reel/ops/spatial/sweep.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// For each pixel of the window and each position of the window: an index into the flattened image. The index one past
// the image's end stands for a zero.
Tensor window_positions(const Window& w, Overhang overhang, Device device) {
  const Size2d places = w.output();
  const Shape shape{w.kernel.height * w.kernel.width, places.height * places.width};
  const Tensor positions = allocate(TensorSpec::row_major("the windows of an image", shape, DType::i64));
  auto* next = static_cast<int64_t*>(positions.node().data);
  for (int64_t tap = 0; tap < w.kernel.height * w.kernel.width; ++tap) {
    for (int64_t place = 0; place < places.height * places.width; ++place) {
      const int64_t top = place / places.width * w.stride.height - w.padding.height;
      const int64_t left = place % places.width * w.stride.width - w.padding.width;
      const int64_t row = top + tap / w.kernel.width * w.dilation.height;
      const int64_t column = left + tap % w.kernel.width * w.dilation.width;
      if (row >= 0 && row < w.image.height && column >= 0 && column < w.image.width) {
        *next++ = row * w.image.width + column;
      } else if (overhang == Overhang::first_pixel) {
        *next++ = std::max<int64_t>(top, 0) * w.image.width + std::max<int64_t>(left, 0);
      } else {
        *next++ = w.image.height * w.image.width;
      }
    }
  }
  return placed_on(positions, device);
}

}  // namespace

Size2d image_size(std::string_view caller, const TensorSpec& x) {
  const Shape sizes = spatial::sizes_of(caller, x, 2);
  require_floating(caller, x);
  return {sizes[0], sizes[1]};
}

void require_images(const Call& call, size_t i, Size2d size) {
  require_ndim(call, i, 4, 4);
  require_floating(call.op.name, call[i].spec());
  require_input(call, i, call.result(image_shape(call[i].shape()[0], call[i].shape()[1], size), call[i].dtype()));
}

void check_window(std::string_view caller, const Window& window, const TensorSpec& x) {
  using namespace spatial;
  require_range(caller, "image", per_axis(window.image), 1);
  const Sweeps sweeps = sweeps_of(caller, per_axis(window.image), per_axis(window.kernel), per_axis(window.stride),
                                  per_axis(window.padding), per_axis(window.dilation));
  require_fit(caller, sweeps, x);
}

Tensor unfold(const Tensor& images, const Window& window, Overhang overhang) {
  const Tensor zero = zeros({images.shape()[0], images.shape()[1], 1}, images.dtype(), images.device());
  return take(concat({flatten(images, 2), zero}, 2), window_positions(window, overhang, images.device()), 2);
}

Tensor fold(const Tensor& windows, const Window& window, Overhang overhang) {
  const int64_t batch = windows.shape()[0];
  const int64_t channels = windows.shape()[1];
  const int64_t pixels = window.image.height * window.image.width;
  const Tensor sums =
      scatter_add(zeros({batch, channels, pixels + 1}, windows.dtype(), windows.device()),
                  reshape(window_positions(window, overhang, windows.device()), {1, 1, -1}), flatten(windows, 2), 2);
  return reshape(slice(sums, 2, Slice(0, pixels)), image_shape(batch, channels, window.image));
}

}  // namespace reel
