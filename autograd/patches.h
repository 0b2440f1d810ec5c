// The gradient of a small slice or gather is zero almost everywhere. A backward pass keeps it as a Patch, and adds many
// patches at once. So n reads of one tensor cost time in proportion to what they read, and not n passes over the
// tensor.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// Up to this many elements, a pass over a whole tensor costs no more than finding a part of it.
inline constexpr int64_t few_elements = 64;

/// Whether it is cheaper to update `part` elements of a tensor than to add to all of its `whole` elements.
inline bool is_small_part(int64_t part, int64_t whole) {
  return whole > few_elements && part > 0 && part <= (whole - 1) / 4;
}

/// Terms to add to some rows of a tensor.
struct Patch {
  /// The tensor is reshaped to [outer, rows, inner]. An outer or inner axis of size 1 is left out.
  struct Frame {
    int64_t outer = 1, rows = 1, inner = 1;

    Shape shape(int64_t count) const;  ///< With `count` rows.
    int64_t axis() const { return outer > 1 ? 1 : 0; }
    friend auto operator<=>(const Frame&, const Frame&) = default;
  };

  /// The gradient of a slice along `axis`. `view` places the slice in a row-major tensor of `size` elements.
  Patch(int64_t size, const View& view, int64_t axis, const Tensor& gradient);

  /// The gradient of a gather. `view` places its source, whose axis has `extent` positions.
  Patch(int64_t size, const View& view, GatherAttrs attrs, int64_t extent, const Tensor& positions,
        const Tensor& gradient);

  int64_t count() const { return terms.shape()[frame.axis()]; }

  Frame frame;
  Tensor terms;

  /// A slice's rows are `first`, plus the offsets of the elements of `grid`.
  int64_t first = 0;
  TensorSpec grid;

  /// A gather's rows. They broadcast to `terms`.
  Tensor indices;
  bool labels = false;
};

/// Returns `total` plus the patches, as a tensor like `spec`. An undefined total is zero. If nothing else holds the
/// total, the patches are added in place.
Tensor add_patches(Tensor total, std::vector<Patch> patches, const TensorSpec& spec);

}  // namespace reel
