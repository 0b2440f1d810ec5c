// What a list of NumPy's indices selects, in terms of slices and of one gather or scatter.
#pragma once

#include <span>
#include <string_view>

#include "reel/core/tensor.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// Python's slice.indices().
SliceAttrs resolve_slice(const Slice& range, int64_t axis, int64_t extent);

/// The tensor is first reshaped so that each index has one axis: `newaxis` adds one, and a mask merges its own.
class Selection {
 public:
  /// Errors are in the name of `caller`. The selection borrows `x`.
  Selection(std::string_view caller, const TensorSpec& x, std::span<const Index> indices);

  /// The only tensor among the indices, if it is a mask, and `value` can be written through it without its count.
  Tensor uncounted_mask(const Tensor& value) const;

  /// One of these two comes before all that follows. The first finds the positions that masks hold. The second selects
  /// all those of the `uncounted_mask` instead, and gives that mask in a shape that broadcasts to the selection's.
  void resolve();
  Tensor lift_mask();

  /// Whether the indices are no more than a reshape.
  bool is_everything() const;

  Tensor read(const Tensor& x) const;

  /// `value` in the shape that `read` gives; and then with one axis for each index, in their order.
  Tensor broadcast(const Tensor& value) const;
  Tensor arranged(const Tensor& value) const;

  /// The operands of a scatter of `value` into the tensor, once that is reshaped to `shape`.
  struct Scatter {
    Shape shape;
    Tensor indices, updates;
    GatherAttrs attrs;
  };
  Scatter scatter(const Tensor& value) const;

 private:
  // What is taken from one axis. The arrays move together, so the first has the count of all, and the others 1.
  struct Pick {
    bool is_whole() const { return !array.defined() && range.count == range.extent && range.step == 1; }

    SliceAttrs range;  // Its axis is the one that messages name.
    bool is_kept = true;
    Tensor array = {};
  };

  // The picks from `first` to `last`.
  struct Run {
    int64_t first, last;
    bool has(int64_t axis) const { return axis >= first && axis <= last; }
  };

  int64_t add_array(const Tensor& array, int64_t axis);
  Run run_of(bool (*belongs)(const Pick&)) const;
  int64_t extent_of(Run run) const;
  Tensor positions(Run run) const;
  Tensor checked_offsets(const Pick& pick, int64_t stride, int64_t beyond) const;

  Shape sizes(int64_t SliceAttrs::* size) const;
  Shape shape() const;
  int64_t place_of_arrays() const { return arrays_lead_ ? 0 : first_array_; }
  int64_t axes_after_arrays() const;

  std::string_view caller_;
  const TensorSpec& x_;
  InlineVector<Pick, 6> picks_;
  int64_t array_count_ = 0;
  int64_t first_array_ = 0;
  bool arrays_lead_ = false;  // NumPy's rule, for arrays and integers that stand apart.
  Shape joint_shape_;         // That the arrays broadcast to.
};

}  // namespace reel
