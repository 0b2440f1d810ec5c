#include "reel/ops/spatial/sweep.h"

#include <algorithm>

#include "reel/core/fail.h"

namespace reel::spatial {
namespace {

constexpr int64_t largest_size = int64_t{1} << 30;  // Keeps the window's arithmetic far from overflow.

bool in_range(const Shape& values, int64_t lowest) {
  return std::ranges::all_of(values, [&](int64_t value) { return value >= lowest && value <= largest_size; });
}

}  // namespace

std::string_view axis_names(int64_t count) {
  return count == 1 ? "length" : count == 2 ? "height, width" : "depth, height, width";
}

Shape sizes_of(std::string_view caller, const TensorSpec& x, int64_t count) {
  if (x.ndim() != count + 1 && x.ndim() != count + 2) {
    fail("{0}: the input is {1}, but must be [batch, channels, {2}] or [channels, {2}]", caller, x, axis_names(count));
  }
  Shape sizes(x.shape.end() - count, x.shape.end());
  if (!in_range(sizes, 1)) fail("{}: the input is {}, but its {} must be from 1 to 2^30", caller, x, axis_names(count));
  return sizes;
}

void require_range(std::string_view caller, std::string_view role, const Shape& values, int64_t lowest) {
  if (!in_range(values, lowest)) fail("{}: the {} is {}, but must be from {} to 2^30", caller, role, values, lowest);
}

Sweeps sweeps_of(std::string_view caller, const Shape& sizes, const Shape& kernel, const Shape& stride,
                 const Shape& padding, const Shape& dilation) {
  require_range(caller, "kernel size", kernel, 1);
  require_range(caller, "stride", stride, 1);
  require_range(caller, "padding", padding, 0);
  require_range(caller, "dilation", dilation, 1);
  Sweeps sweeps;
  for (int64_t i = 0; i < sizes.ndim(); ++i)
    sweeps.push_back({sizes[i], kernel[i], stride[i], padding[i], dilation[i]});
  return sweeps;
}

void require_fit(std::string_view caller, const Sweeps& sweeps, const TensorSpec& x) {
  if (std::ranges::all_of(sweeps, [](const Sweep& sweep) { return sweep.span() <= sweep.padded_size(); })) return;
  Shape spans, padding;
  for (const Sweep& sweep : sweeps) {
    spans.push_back(sweep.span());
    padding.push_back(sweep.padding);
  }
  fail("{}: a window of {} does not fit {} with a padding of {}", caller, spans, x, padding);
}

void require_pool_padding(std::string_view caller, const Shape& kernel, const Shape& padding) {
  for (int64_t i = 0; i < kernel.ndim(); ++i) {
    if (2 * padding[i] > kernel[i]) {
      fail("{}: the padding, {}, must be at most half the kernel size, {}", caller, padding, kernel);
    }
  }
}

Window window_of(const Sweep& rows, const Sweep& columns) {
  return {{rows.size, columns.size},
          {rows.kernel, columns.kernel},
          {rows.stride, columns.stride},
          {rows.padding, columns.padding},
          {rows.dilation, columns.dilation}};
}

Tensor planes_of(const Tensor& volumes) {
  return transpose(flatten(transpose(volumes, {0, 2, 3, 4, 1}), 0, 1), {0, 3, 1, 2});
}

Tensor volumes_of(const Tensor& planes, int64_t batch, int64_t depth) {
  const Shape& s = planes.shape();
  // The axis is split while the channels are last. A gradient then stays channels-last, even if merging its axes needs
  // a copy.
  return transpose(reshape(transpose(planes, {0, 2, 3, 1}), {batch, depth, s[2], s[3], s[1]}), {0, 4, 1, 2, 3});
}

}  // namespace reel::spatial
