// Windows over one, two or three spatial axes, and the conversion of volumes to the images that the primitives take.
#pragma once

#include <string_view>

#include "reel/core/tensor.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/size3d.h"
#include "reel/ops/view.h"

namespace reel::spatial {

/// One number for each spatial axis.
inline Shape per_axis(int64_t size) { return {size}; }
inline Shape per_axis(Size2d size) { return {size.height, size.width}; }
inline Shape per_axis(Size3d size) { return {size.depth, size.height, size.width}; }

/// The names of `count` spatial axes, for messages.
std::string_view axis_names(int64_t count);

/// The sizes of the `count` spatial axes of `x`. Throws unless `x` is [batch, channels, ...] or [channels, ...].
Shape sizes_of(std::string_view caller, const TensorSpec& x, int64_t count);

/// Throws unless each of the `values`, which a message calls `role`, is from `lowest` to 2^30.
void require_range(std::string_view caller, std::string_view role, const Shape& values, int64_t lowest);

/// How a window moves along one axis. The default is a window of size 1 on an axis of size 1.
struct Sweep {
  int64_t size = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  int64_t span() const { return dilation * (kernel - 1) + 1; }
  int64_t padded_size() const { return size + 2 * padding; }
  int64_t places() const { return (padded_size() - span()) / stride + 1; }
};

using Sweeps = InlineVector<Sweep, 3>;

/// One Sweep for each spatial axis. Throws if a number is out of range.
Sweeps sweeps_of(std::string_view caller, const Shape& sizes, const Shape& kernel, const Shape& stride,
                 const Shape& padding, const Shape& dilation);

/// Throws unless the window fits the padded `x` at least once.
void require_fit(std::string_view caller, const Sweeps& sweeps, const TensorSpec& x);

/// Throws unless a pool's padding is at most half its kernel size, so that every window holds an element.
void require_pool_padding(std::string_view caller, const Shape& kernel, const Shape& padding);

Window window_of(const Sweep& rows, const Sweep& columns);

/// Calls `function`, which takes a batch, on an `x` that has `count` spatial axes and may lack the batch axis.
Tensor on_batch(const Tensor& x, int64_t count, const auto& function) {
  return x.ndim() == count + 2 ? function(x) : squeeze(function(expand_dims(x, 0)), 0);
}

/// Converts [batch, channels, depth, height, width] to [batch * depth, channels, height, width]. A channels-last tensor
/// is not copied.
Tensor planes_of(const Tensor& volumes);

/// Undoes planes_of. A channels-last tensor is not copied.
Tensor volumes_of(const Tensor& planes, int64_t batch, int64_t depth);

}  // namespace reel::spatial
