#include "reel/ops/indexing/selection.h"

#include <algorithm>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

template <class Kind>
bool is(const Index& index) {
  return std::holds_alternative<Kind>(index.value);
}

bool is_mask(const Tensor& array) { return array.defined() && array.dtype() == DType::boolean; }

int64_t axes_taken(const Index& index) {
  if (const auto* array = std::get_if<Tensor>(&index.value); array && is_mask(*array)) return array->ndim();
  return is<NewAxis>(index) || is<Ellipsis>(index) ? 0 : 1;
}

bool arrays_stand_apart(std::span<const Index> indices) {
  const auto is_advanced = [](const Index& index) { return is<Tensor>(index) || is<int64_t>(index); };
  const auto gap = std::find_if_not(std::ranges::find_if(indices, is_advanced), indices.end(), is_advanced);
  return std::any_of(gap, indices.end(), is_advanced);
}

SliceAttrs whole(int64_t axis, int64_t extent) { return {axis, extent, 0, extent, 1}; }

// Flattens `x`, and appends `later` axes of size 1.
Tensor on_one_axis(const Tensor& x, int64_t later) {
  return reshape(x, batching::with_examples(x.size(), Shape(static_cast<size_t>(later), 1)));
}

[[noreturn]] void throw_out_of_range(std::string_view caller, int64_t index, int64_t axis, const TensorSpec& x) {
  fail("{}: {} is out of range for axis {} of {}, which has size {}", caller, index, axis, x, x.shape[axis]);
}

}  // namespace

SliceAttrs resolve_slice(const Slice& range, int64_t axis, int64_t extent) {
  if (range.step == 0) fail("slice: the step must not be 0");
  const int64_t step = std::clamp(range.step, -extent - 1, extent + 1);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = step > 0 ? extent : extent - 1;
  const auto place = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + extent : bound, lowest, highest); };
  const int64_t start = range.start ? place(*range.start) : step > 0 ? lowest : highest;
  const int64_t stop = range.stop ? place(*range.stop) : step > 0 ? highest : lowest;
  const int64_t distance = step > 0 ? stop - start : start - stop;
  if (distance <= 0) return {axis, extent, 0, 0, 1};
  const int64_t count = (distance - 1) / std::abs(step) + 1;
  return {axis, extent, start, count, count == 1 ? 1 : step};
}

Selection::Selection(std::string_view caller, const TensorSpec& x, std::span<const Index> indices)
    : caller_(caller), x_(x) {
  int64_t taken = 0;
  for (const Index& index : indices) taken += axes_taken(index);
  if (taken > x.ndim()) fail("{}: indices for {} axes are too many for {}", caller, taken, x);
  if (std::ranges::count_if(indices, is<Ellipsis>) > 1) fail("{}: there can be only one ellipsis", caller);

  int64_t axis = 0;
  const auto keep_axes_until = [&](int64_t end) {
    for (; axis < end; ++axis) picks_.push_back({whole(axis, x.shape[axis])});
  };
  for (const Index& index : indices) {
    if (const auto* position = std::get_if<int64_t>(&index.value)) {
      const int64_t size = x.shape[axis];
      if (*position < -size || *position >= size) throw_out_of_range(caller, *position, axis, x);
      picks_.push_back({{axis++, size, *position < 0 ? *position + size : *position, 1, 1}, false});
    } else if (const auto* range = std::get_if<Slice>(&index.value)) {
      picks_.push_back({resolve_slice(*range, axis, x.shape[axis])});
      ++axis;
    } else if (const auto* array = std::get_if<Tensor>(&index.value)) {
      axis = add_array(*array, axis);
    } else if (is<NewAxis>(index)) {
      picks_.push_back({whole(axis, 1)});
    } else {
      keep_axes_until(axis + x.ndim() - taken);
    }
  }
  keep_axes_until(x.ndim());
  if (picks_.empty()) picks_.push_back({whole(0, 1), false});  // A scatter needs an axis.
  arrays_lead_ = array_count_ > 0 && arrays_stand_apart(indices);
}

// Adds the pick for an array at `axis`, and returns the first axis after those that it takes.
int64_t Selection::add_array(const Tensor& array, int64_t axis) {
  if (is_floating(array.dtype())) fail("{}: an index is {}, not integers or a mask", caller_, array.spec());
  if (array.device() != x_.device) {
    fail("{}: {} is on {}, and an index on {}; move one with .to()", caller_, x_, x_.device, array.device());
  }
  if (is_mask(array) && !std::equal(array.shape().begin(), array.shape().end(), x_.shape.begin() + axis)) {
    fail("{}: the mask {} does not match {} from axis {} on", caller_, array.spec(), x_, axis);
  }
  if (array_count_++ == 0) first_array_ = std::ssize(picks_);
  picks_.push_back({{axis, is_mask(array) ? array.size() : x_.shape[axis], 0, 1, 1}, false, array});
  return axis + (is_mask(array) ? array.ndim() : 1);
}

Tensor Selection::uncounted_mask(const Tensor& value) const {
  const Tensor& array = picks_[first_array_].array;
  if (array_count_ != 1 || !is_mask(array)) return {};
  const int64_t later = axes_after_arrays();
  return value.ndim() <= later || value.shape()[-later - 1] == 1 ? array : Tensor();
}

void Selection::resolve() {
  if (array_count_ == 0) return;
  for (Pick& pick : picks_) {
    if (is_mask(pick.array)) {
      require_known(caller_, pick.array, "keep the shape by using `where`, or write one value through a single mask");
      pick.array = nonzero_positions(pick.array);
    }
    if (!pick.array.defined()) continue;
    const std::optional<Shape> joint = broadcast_shapes(joint_shape_, pick.array.shape());
    if (!joint) {
      fail("{}: indices of the shapes {} and {} do not broadcast, in {}", caller_, joint_shape_, pick.array.shape(),
           x_);
    }
    joint_shape_ = *joint;
  }
  picks_[first_array_].range.count = TensorSpec::row_major(caller_, joint_shape_, DType::i64).size();
}

Tensor Selection::lift_mask() {
  Pick& pick = picks_[first_array_];
  pick.range.count = pick.range.extent;
  joint_shape_ = {pick.range.extent};
  return on_one_axis(std::exchange(pick.array, Tensor()), axes_after_arrays());
}

bool Selection::is_everything() const { return std::ranges::all_of(picks_, &Pick::is_whole); }

bool Selection::is_large_box() const {
  int64_t selected = 1;
  for (const Pick& pick : picks_) selected *= pick.array.defined() || pick.range.step != 1 ? 0 : pick.range.count;
  return selected > 0 && selected >= x_.size() / 4;
}

bool Selection::suits_strided_write() const {
  if (array_count_ > 0 || x_.device != Device::cpu() || Interceptor::any_keeps_ops()) return false;
  int64_t selected = 1;
  for (const Pick& pick : picks_) selected *= pick.range.count;
  // A scatter moves whole rows at once only if it has one axis, which is not the last.
  const Run run = run_of([](const Pick& pick) { return !pick.is_whole(); });
  return selected >= 64 && (run.first < run.last || run.last + 1 == std::ssize(picks_));
}

InlineVector<SliceAttrs, 6> Selection::ranges() const {
  InlineVector<SliceAttrs, 6> result;
  for (const Pick& pick : picks_) result.push_back(pick.range);
  return result;
}

Tensor Selection::surrounded(const Tensor& x, const Tensor& value) const {
  std::vector<Tensor> narrowed{reshape(x, extents())};  // On the axes before each.
  for (int64_t axis = 0; axis + 1 < std::ssize(picks_); ++axis) {
    const SliceAttrs& range = picks_[axis].range;
    narrowed.push_back(slice(narrowed.back(), axis, Slice(range.start, range.start + range.count)));
  }
  Tensor joined = arranged(value);
  for (int64_t axis = std::ssize(picks_) - 1; axis >= 0; --axis) {
    const int64_t start = picks_[axis].range.start, stop = start + picks_[axis].range.count;
    std::vector<Tensor> parts{joined};
    if (start > 0) parts.insert(parts.begin(), slice(narrowed[axis], axis, Slice(0, start)));
    if (stop < picks_[axis].range.extent) parts.push_back(slice(narrowed[axis], axis, Slice(stop, {})));
    if (parts.size() > 1) joined = concat(parts, axis);
  }
  return reshape(joined, x.shape());
}

Tensor Selection::read(const Tensor& x) const {
  const Run gathered = run_of([](const Pick& pick) { return pick.array.defined(); });
  Tensor part = reshape(x, extents());
  for (int64_t axis = 0; axis < std::ssize(picks_); ++axis) {
    if (gathered.has(axis) || picks_[axis].is_whole()) continue;
    SliceAttrs range = picks_[axis].range;
    range.axis = axis;
    part = dispatch_one(prim::slice, {&part}, range);
  }
  if (gathered.has(first_array_)) {
    part = take(flatten(part, gathered.first, gathered.last), positions(gathered), gathered.first);
    part = reshape(part, sizes(&SliceAttrs::count));
  }
  if (arrays_lead_) part = moveaxis(part, first_array_, 0);
  return reshape(part, shape());
}

Tensor Selection::broadcast(const Tensor& value) const {
  const Shape selected = shape();
  Shape given = value.shape();
  while (given.ndim() > selected.ndim() && given[0] == 1) given.erase(given.begin());
  if (!broadcasts_to(given, selected)) {
    fail("{}: cannot broadcast {} to the shape {} that is selected from {}", caller_, value.spec(), selected, x_);
  }
  return broadcast_to(reshape(value, given), selected);
}

Tensor Selection::arranged(const Tensor& value) const {
  Shape counts = sizes(&SliceAttrs::count);
  if (arrays_lead_) std::rotate(counts.begin(), counts.begin() + first_array_, counts.begin() + first_array_ + 1);
  return moveaxis(reshape(broadcast(value), counts), place_of_arrays(), first_array_);
}

Selection::Scatter Selection::scatter(const Tensor& value) const {
  const Run run = is_everything() ? Run{0, 0} : run_of([](const Pick& pick) { return !pick.is_whole(); });
  const Tensor updates = flatten(arranged(value), run.first, run.last);
  if (x_.size() == 0 && updates.size() > 0) fail("{}: every index is out of range for {}, which is empty", caller_, x_);
  Shape merged = updates.shape();
  merged[run.first] = extent_of(run);
  const Tensor indices = on_one_axis(positions(run), updates.ndim() - 1 - run.first);
  return {merged, broadcast_to(indices, updates.shape()), updates, {run.first}};
}

// The shortest run that contains every pick for which `belongs` is true.
Selection::Run Selection::run_of(bool (*belongs)(const Pick&)) const {
  Run run{std::ssize(picks_), -1};
  for (int64_t axis = 0; axis < std::ssize(picks_); ++axis) {
    if (belongs(picks_[axis])) run = {std::min(run.first, axis), axis};
  }
  return run;
}

int64_t Selection::extent_of(Run run) const {
  int64_t extent = 1;
  for (int64_t axis = run.first; axis <= run.last; ++axis) extent *= picks_[axis].range.extent;
  return extent;
}

// The positions that the run selects, on the single axis that its axes merge into.
Tensor Selection::positions(Run run) const {
  if (const Tensor& array = picks_[run.first].array; run.first == run.last && array.defined()) {
    return flatten(as_indices(caller_, array));
  }
  Tensor of_arrays, total;
  for (int64_t axis = run.last; axis >= run.first; --axis) {
    const Pick& pick = picks_[axis];
    const int64_t stride = std::max<int64_t>(extent_of({axis + 1, run.last}), 1);
    if (pick.array.defined()) {
      of_arrays = add_defined(std::move(of_arrays), checked_offsets(pick, stride, extent_of(run)));
    } else {
      const int64_t start = pick.range.start * stride, step = pick.range.step * stride;
      const Tensor offsets = arange(start, start + pick.range.count * step, step, DType::i64, x_.device);
      total = add_defined(std::move(total), on_one_axis(offsets, run.last - axis));
    }
  }
  if (of_arrays.defined()) total = add_defined(std::move(total), on_one_axis(of_arrays, run.last - first_array_));
  return flatten(total);
}

// On the merged axis, an index out of range could pass for a valid one. So each array is checked against its own axis.
Tensor Selection::checked_offsets(const Pick& pick, int64_t stride, int64_t beyond) const {
  const int64_t axis = pick.range.axis, size = pick.range.extent;
  const Tensor indices = as_indices(caller_, pick.array);
  Tensor offsets = where(indices < 0, indices + size, indices) * stride;
  if (is_on_host(pick.array)) {
    if (const auto bad = find_outside(pick.array, -size, size)) throw_out_of_range(caller_, *bad, axis, x_);
    return offsets;
  }
  // A gather does the check. On the CPU it throws. On a GPU it reports the fault and gives false, and the offset then
  // becomes `beyond`, where nothing is written.
  Shape line(static_cast<size_t>(axis + 1), 1);
  line[axis] = size;
  const Tensor is_valid = take(broadcast_to(scalar_tensor(true, DType::boolean, x_.device), line), indices, axis);
  return where(reshape(is_valid, indices.shape()), std::move(offsets), beyond);
}

Shape Selection::sizes(int64_t SliceAttrs::* size) const {
  Shape result;
  for (const Pick& pick : picks_) result.push_back(pick.range.*size);
  return result;
}

// The shape of what `read` returns.
Shape Selection::shape() const {
  Shape result;
  for (int64_t axis = 0; axis < std::ssize(picks_); ++axis) {
    if (axis == place_of_arrays()) std::ranges::copy(joint_shape_, std::back_inserter(result));
    if (picks_[axis].is_kept) result.push_back(picks_[axis].range.count);
  }
  return result;
}

int64_t Selection::axes_after_arrays() const {
  return std::ranges::count_if(picks_.begin() + place_of_arrays(), picks_.end(), &Pick::is_kept);
}

}  // namespace reel
