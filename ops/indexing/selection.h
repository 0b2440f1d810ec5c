// Translates a list of NumPy-style indices into slices, and at most one gather or scatter.
#pragma once

#include <span>
#include <string_view>

#include "reel/core/tensor.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// Python's slice.indices().
SliceAttrs resolve_slice(const Slice& range, int64_t axis, int64_t extent);

/// The elements that a list of indices selects from a tensor. The tensor is first reshaped so that each index has
/// exactly one axis: `newaxis` adds an axis, and the axes that a mask covers are merged. As in NumPy, an "array" is an
/// index that is a tensor.
class Selection {
 public:
  /// Errors start with `caller`. The selection borrows `x`.
  Selection(std::string_view caller, const TensorSpec& x, std::span<const Index> indices);

  /// Returns the mask if it is the only array, and if `value` can be written through it without knowing how many of its
  /// elements are true. Otherwise returns an undefined tensor.
  Tensor uncounted_mask(const Tensor& value) const;

  /// Replaces each mask with the positions at which it is true. Call either this or lift_mask before any method below.
  void resolve();

  /// Selects every position that the `uncounted_mask` covers, true or not. Returns that mask, reshaped so that it
  /// broadcasts to the selection.
  Tensor lift_mask();

  /// Whether the indices select every element in order, so that they amount to a reshape.
  bool is_everything() const;

  /// Whether the indices are integers and slices with a step of 1, which select at least a quarter of the elements.
  bool is_large_box() const;

  /// Whether the indices are integers and slices that a strided copy serves better than a scatter does, and whether
  /// write_strided may run now.
  bool suits_strided_write() const;

  /// The shape with one axis for each index, and the range of each.
  Shape extents() const { return sizes(&SliceAttrs::extent); }
  InlineVector<SliceAttrs, 6> ranges() const;

  Tensor read(const Tensor& x) const;

  /// For a box: joins `value` to the parts of `x` around the box.
  Tensor surrounded(const Tensor& x, const Tensor& value) const;

  /// `value`, broadcast to the shape that `read` returns.
  Tensor broadcast(const Tensor& value) const;

  /// `broadcast(value)`, rearranged to have one axis for each index, in the order of the indices.
  Tensor arranged(const Tensor& value) const;

  /// The operands of a scatter that writes `value`. The target tensor must first be reshaped to `shape`.
  struct Scatter {
    Shape shape;
    Tensor indices, updates;
    GatherAttrs attrs;
  };
  Scatter scatter(const Tensor& value) const;

 private:
  // What one index takes from its axis. The arrays are iterated together, so the first array's count is the size of
  // their broadcast shape, and every other array's count is 1.
  struct Pick {
    bool is_whole() const { return !array.defined() && range.count == range.extent && range.step == 1; }

    SliceAttrs range;     // `range.axis` is the original tensor's axis, for error messages.
    bool is_kept = true;  // Whether the result has this axis. Integers and arrays remove theirs.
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
  bool arrays_lead_ = false;  // As in NumPy, the arrays' axes come first if a slice separates arrays or integers.
  Shape joint_shape_;         // The shape that the arrays broadcast to.
};

}  // namespace reel
