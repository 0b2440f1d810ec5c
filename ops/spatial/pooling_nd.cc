// Pooling in one and three dimensions, and adaptive pooling, built on the 2-d primitives.

#include <algorithm>
#include <numeric>

#include "reel/core/dispatch.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/pooling.h"
#include "reel/ops/reduction.h"
#include "reel/ops/spatial/sweep.h"
#include "reel/ops/spatial/tables.h"

namespace reel {
namespace {

using namespace spatial;

Tensor pool(const Op& op, const Tensor& input, const Sweeps& sweeps, bool count_include_pad = true) {
  const auto pool_images = [&](const Tensor& images, const Sweep& rows, const Sweep& columns) {
    return dispatch_one(op, {&images}, PoolAttrs{window_of(rows, columns), count_include_pad});
  };
  return on_batch(input, std::ssize(sweeps), [&](const Tensor& x) {
    if (sweeps.size() == 1) return squeeze(pool_images(expand_dims(x, 2), {}, sweeps[0]), 2);
    if (sweeps.size() == 2) return pool_images(x, sweeps[0], sweeps[1]);
    // Each plane is pooled first and the depth afterwards, so that the first maximum is the first in row-major order.
    const Tensor wide = &op == &prim::avg_pool2d ? in_compute_dtype(x) : x;
    const Tensor volumes = volumes_of(pool_images(planes_of(wide), sweeps[1], sweeps[2]), x.shape()[0], sweeps[0].size);
    Shape shape = volumes.shape();
    shape[2] = sweeps[0].places();
    return reshape(pool_images(flatten(volumes, 3), sweeps[0], {.size = shape[3] * shape[4]}), shape).astype(x.dtype());
  });
}

Sweeps checked_sweeps(std::string_view caller, const Tensor& x, const Shape& kernel, const Shape& stride,
                      const Shape& padding) {
  const Shape sizes = sizes_of(caller, x.spec(), kernel.ndim());
  require_floating(caller, x.spec());
  Sweeps sweeps = sweeps_of(caller, sizes, kernel, stride, padding, Shape(kernel.size(), 1));
  require_fit(caller, sweeps, x.spec());
  require_pool_padding(caller, kernel, padding);
  return sweeps;
}

Sweeps checked_sweeps(std::string_view caller, const Tensor& x, auto kernel, const auto& options) {
  return checked_sweeps(caller, x, per_axis(kernel), per_axis(options.stride.value_or(kernel)),
                        per_axis(options.padding));
}

// The windows, or bins, of an adaptive pool on one axis. If they are laid end to end, and each is padded to the width
// of the widest, an ordinary pool can reduce them.
struct Bins {
  int64_t axis;  // Negative: it counts from the end.
  int64_t size;
  int64_t count;

  bool is_even() const { return size % count == 0; }
  int64_t start(int64_t bin) const { return bin * size / count; }
  int64_t width(int64_t bin) const { return ((bin + 1) * size + count - 1) / count - start(bin); }

  // The exact start of a bin is at most `(count - gcd) / count` past a whole position.
  int64_t widest() const { return (size + 2 * count - std::gcd(size, count) - 1) / count; }
  Sweep sweep() const { return {count * widest(), widest(), widest()}; }

  // A narrower bin is padded with copies of its last element, which changes neither its maximum nor the position of
  // that.
  Tensor laid_end_to_end(std::string_view caller, const Tensor& x) const {
    const auto source = [this, slots = widest()](int64_t i) {
      return start(i / slots) + std::min(i % slots, width(i / slots) - 1);
    };
    return take_in_layout(x, tabulate(caller, sweep().size, x.device(), source), axis);
  }
};

InlineVector<Bins, 3> bins_of(std::string_view caller, const Tensor& x, const Shape& output_size) {
  const Shape sizes = sizes_of(caller, x.spec(), output_size.ndim());
  require_floating(caller, x.spec());
  require_range(caller, "output size", output_size, 1);
  InlineVector<Bins, 3> bins;
  for (int64_t axis = -sizes.ndim(); axis < 0; ++axis) bins.push_back({axis, sizes[axis], output_size[axis]});
  return bins;
}

Tensor adaptive_max(std::string_view caller, const Tensor& x, const Shape& output_size) {
  Tensor windows = x;
  Sweeps sweeps;
  for (const Bins& bins : bins_of(caller, x, output_size)) {
    if (!bins.is_even()) windows = bins.laid_end_to_end(caller, windows);
    sweeps.push_back(bins.sweep());
  }
  return pool(prim::max_pool2d, windows, sweeps);
}

Tensor adaptive_average(std::string_view caller, const Tensor& x, const Shape& output_size) {
  const InlineVector<Bins, 3> all_bins = bins_of(caller, x, output_size);
  if (std::ranges::max(output_size) == 1) {
    Shape axes;
    for (const Bins& bins : all_bins) axes.push_back(bins.axis);
    return mean(x, axes, true).astype(x.dtype());
  }
  const bool all_even = std::ranges::all_of(all_bins, &Bins::is_even);
  Tensor windows = all_even ? x : in_compute_dtype(x);
  Sweeps sweeps;
  Tensor corrections;  // In f64, so that their product is rounded once.
  for (const Bins& bins : all_bins) {
    sweeps.push_back(bins.sweep());
    if (bins.is_even()) continue;
    // The padding of narrower bins is set to 0, and each average is then scaled to make up for it.
    const int64_t slots = bins.widest();
    const auto is_own = [&](int64_t i) { return i % slots < bins.width(i / slots); };
    const auto correction = [&](int64_t bin) {
      return static_cast<double>(slots) / static_cast<double>(bins.width(bin));
    };
    windows = where(along(tabulate(caller, bins.sweep().size, x.device(), is_own), bins.axis),
                    bins.laid_end_to_end(caller, windows), 0);
    const Tensor factors = along(tabulate(caller, bins.count, x.device(), correction), bins.axis);
    corrections = corrections.defined() ? corrections * factors : factors;
  }
  Tensor y = pool(prim::avg_pool2d, windows, sweeps);
  if (corrections.defined()) y *= corrections.astype(y.dtype());
  return y.astype(x.dtype());
}

}  // namespace

Tensor max_pool1d(const Tensor& x, int64_t kernel_size, const MaxPool1dOptions& options) {
  return pool(prim::max_pool2d, x, checked_sweeps("max_pool1d", x, kernel_size, options));
}

Tensor max_pool3d(const Tensor& x, Size3d kernel_size, const MaxPool3dOptions& options) {
  return pool(prim::max_pool2d, x, checked_sweeps("max_pool3d", x, kernel_size, options));
}

Tensor avg_pool1d(const Tensor& x, int64_t kernel_size, const AvgPool1dOptions& options) {
  return pool(prim::avg_pool2d, x, checked_sweeps("avg_pool1d", x, kernel_size, options), options.count_include_pad);
}

Tensor avg_pool3d(const Tensor& x, Size3d kernel_size, const AvgPool3dOptions& options) {
  return pool(prim::avg_pool2d, x, checked_sweeps("avg_pool3d", x, kernel_size, options), options.count_include_pad);
}

Tensor adaptive_max_pool1d(const Tensor& x, int64_t output_size) {
  return adaptive_max("adaptive_max_pool1d", x, per_axis(output_size));
}

Tensor adaptive_max_pool2d(const Tensor& x, Size2d output_size) {
  return adaptive_max("adaptive_max_pool2d", x, per_axis(output_size));
}

Tensor adaptive_max_pool3d(const Tensor& x, Size3d output_size) {
  return adaptive_max("adaptive_max_pool3d", x, per_axis(output_size));
}

Tensor adaptive_avg_pool1d(const Tensor& x, int64_t output_size) {
  return adaptive_average("adaptive_avg_pool1d", x, per_axis(output_size));
}

Tensor adaptive_avg_pool2d(const Tensor& x, Size2d output_size) {
  return adaptive_average("adaptive_avg_pool2d", x, per_axis(output_size));
}

Tensor adaptive_avg_pool3d(const Tensor& x, Size3d output_size) {
  return adaptive_average("adaptive_avg_pool3d", x, per_axis(output_size));
}

}  // namespace reel
