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

/// A view in which the given axes, or all, run backwards.
Tensor flip(const Tensor& x, const Axes& axes = {});

/// Moves the elements towards the end of each axis, and those that fall off to its start. Without axes, they move in
/// row-major order. There is one shift for all the axes, or one for each.
Tensor roll(const Tensor& x, int64_t shift, const Axes& axes = {});
Tensor roll(const Tensor& x, const Shape& shifts, const Shape& axes);

/// Copies of `x` side by side. The counts belong to the last axes, and any further ones add axes in front.
Tensor tile(const Tensor& x, const Shape& repetitions);

/// A view with each axis of `source` at its `destination`, and the others in their order.
Tensor moveaxis(const Tensor& x, int64_t source, int64_t destination);
Tensor moveaxis(const Tensor& x, const Shape& source, const Shape& destination);

/// The array API standard's name for `transpose(x, axes)`.
Tensor permute_dims(const Tensor& x, const Shape& axes);

/// Undoes `stack`: a view for each position on `axis`, without that axis.
std::vector<Tensor> unstack(const Tensor& x, int64_t axis = 0);

/// Undoes `concat`: views of equal sections; or of the parts between positions, which count as the bounds of a Slice
/// do. So `split(x, 3)` gives thirds, and `split(x, {3})` gives the first three rows and the rest.
std::vector<Tensor> split(const Tensor& x, int64_t sections, int64_t axis = 0);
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
  reflect,   ///< c b | a b c | b a, and to and fro beyond that.
  edge,      ///< a a | a b c | c c
};

struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;  ///< The constant.
};

/// `x` with margins. There is a pair of widths for each axis, from the first on, or one pair for all.
Tensor pad(const Tensor& x, const std::vector<PadWidth>& widths, const PadOptions& options = {});

}  // namespace reel

#pragma GCC visibility pop
