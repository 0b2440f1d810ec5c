#include "reel/ops/resize.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/spatial/sweep.h"
#include "reel/ops/spatial/tables.h"

namespace reel {
namespace {

using namespace spatial;

Tensor nearest(const Tensor& x, int64_t axis, int64_t count) {
  const int64_t size = x.shape()[axis];
  // The scale is f32, as in PyTorch. Its rounding decides which pixel is taken when a corner falls exactly on a border.
  const float scale = static_cast<float>(size) / static_cast<float>(count);
  const auto source = [&](int64_t i) {
    return std::min(static_cast<int64_t>(static_cast<float>(i) * scale), size - 1);
  };
  return take_in_layout(x, tabulate("resize", count, x.device(), source), axis);
}

// An input pixel that an output pixel reads, and its weight.
struct Tap {
  int64_t position;
  double weight;
};

// The input pixel on `side` (0 or 1) of output pixel `i` of `count`. The arithmetic is in integers, to detect exactly
// when the output pixel lies on an input pixel. Both sides then read that pixel, since giving a neighbour a weight of 0
// would turn an infinity into NaN.
Tap tap(int64_t side, int64_t i, int64_t count, int64_t size, bool align_corners) {
  const int64_t unit = align_corners ? std::max<int64_t>(count - 1, 1) : 2 * count;
  const int64_t centre = align_corners ? i * (size - 1) : (2 * i + 1) * size - count;
  const int64_t inside = std::clamp<int64_t>(centre, 0, (size - 1) * unit);
  const int64_t below = inside / unit, past = inside % unit;
  if (past == 0) return {below, 0.5};
  return {below + side, static_cast<double>(side == 0 ? unit - past : past) / static_cast<double>(unit)};
}

Tensor linear(const Tensor& x, int64_t axis, int64_t count, bool align_corners) {
  const auto share = [&](int64_t side) {
    const auto tap_of = [&](int64_t i) { return tap(side, i, count, x.shape()[axis], align_corners); };
    const Tensor positions = tabulate("resize", count, x.device(), [&](int64_t i) { return tap_of(i).position; });
    const Tensor weights = tabulate("resize", count, x.device(), [&](int64_t i) { return tap_of(i).weight; });
    return take_in_layout(x, positions, axis) * along(weights.astype(x.dtype()), axis);
  };
  return share(0) + share(1);
}

}  // namespace

Tensor resize(const Tensor& x, Size2d size, const ResizeOptions& options) {
  const Shape from = sizes_of("resize", x.spec(), 2), to = per_axis(size);
  require_range("resize", "size", to, 1);
  const bool blends = options.mode == ResizeMode::bilinear;
  if (blends) require_floating("resize", x.spec());
  if (!blends && options.align_corners) fail("resize: align_corners needs the mode bilinear");
  // Tables this long take seconds to fill, so a result that cannot be allocated is refused first.
  if (Shape shape = x.shape(); std::max(to[0], to[1]) > (1 << 24)) {
    std::ranges::copy(to, shape.end() - 2);
    allocate(TensorSpec::row_major("resize", shape, x.dtype(), x.device()));
  }

  Tensor y = blends ? in_compute_dtype(x) : x;
  // Moving single pixels costs more than moving rows, so the width changes while there are the fewest rows.
  for (const int64_t axis : to[0] < from[0] ? Shape{-2, -1} : Shape{-1, -2}) {
    if (to[axis] == from[axis]) continue;
    y = blends ? linear(y, axis, to[axis], options.align_corners) : nearest(y, axis, to[axis]);
  }
  return y.astype(x.dtype());
}

}  // namespace reel
