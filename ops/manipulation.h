// Reordering, repeating, cutting and padding the axes of tensors, as in NumPy.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "reel/core/scalar.h"
#include "reel/core/tensor.h"
#include "reel/ops/axes.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/grids.h"

#pragma GCC visibility push(default)

namespace reel {

/// A view in which the given axes are reversed. By default, all axes are.
Tensor flip(const Tensor& x, const Axes& axes = {});

/// Shifts the elements towards the end of each of the axes. Elements that pass the end come back at the start. Without
/// axes, the elements shift in row-major order.
Tensor roll(const Tensor& x, int64_t shift, const Axes& axes = {});

/// Rolls axis `axes[i]` by `shifts[i]`.
Tensor roll(const Tensor& x, const Shape& shifts, const Shape& axes);

/// Copies of `x` side by side. The counts apply to the last axes. If there are more counts than axes, the result gains
/// axes in front.
Tensor tile(const Tensor& x, const Shape& repetitions);

/// A view in which each `source` axis has moved to its `destination`. The other axes keep their order.
Tensor moveaxis(const Tensor& x, int64_t source, int64_t destination);
Tensor moveaxis(const Tensor& x, const Shape& source, const Shape& destination);

/// The array API standard's name for `transpose(x, axes)`.
Tensor permute_dims(const Tensor& x, const Shape& axes);

/// Undoes `stack`: a view for each position on `axis`, without that axis.
std::vector<Tensor> unstack(const Tensor& x, int64_t axis = 0);

/// Undoes `concat`: views of equal sections along `axis`. `split(x, 3)` gives thirds.
std::vector<Tensor> split(const Tensor& x, int64_t sections, int64_t axis = 0);

/// Views of the parts between `positions`, which count as the bounds of a Slice do. `split(x, {3})` gives the first
/// three rows and the rest.
std::vector<Tensor> split(const Tensor& x, const Shape& positions, int64_t axis = 0);
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<int64_t> positions, int64_t axis = 0) {
  return split(x, Shape(positions), axis);
}

/// Views of the tensors in the shape that they all broadcast to.
std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors);

/// How many elements an axis gains at each end.
struct PadWidth {
  PadWidth(int64_t at_start, int64_t at_end) : before(at_start), after(at_end) {}

  int64_t before;
  int64_t after;
};

enum class PadMode : uint8_t {
  constant,  ///< 0 0 | a b c | 0 0
  reflect,   ///< c b | a b c | b a. Wider padding keeps reflecting.
  edge,      ///< a a | a b c | c c
};

struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;  ///< The padding's value in the mode `constant`.
};

/// Pads the ends of the axes. `widths` has one pair for each axis, starting with the first axis, or one pair for all.
Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
