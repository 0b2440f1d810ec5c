#include "reel/ops/indexing.h"

#include <cmath>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/variable_lock.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/cumulative.h"
#include "reel/ops/gather.h"
#include "reel/ops/indexing/selection.h"
#include "reel/ops/indexing/strided_write.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/sorting.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

Tensor value_for(const TensorSpec& x, const Operand& value) {
  if (value.kind() > kind_of(x.dtype)) fail("at: {} cannot hold a value of dtype {}", x, value.dtype());
  if (const std::optional<Scalar>& number = value.number()) {
    require_fits("at", *number, x.dtype);
    return scalar_tensor(*number, x.dtype, x.device);
  }
  if (value.tensor().device() != x.device) {
    fail("at: {} is on {}, and the value on {}; move one with .to()", x, x.device, value.tensor().device());
  }
  return fitted("at", value.tensor(), x.dtype);
}

// `target` has the selection's extents.
Tensor written(const Op& op, const Tensor& target, const Selection& selection, const Tensor& value, Positions donated) {
  const Tensor part =
      selection.arranged(&op == &prim::scatter ? value : selection.read(target) + selection.broadcast(value));
  return write_strided(target, selection.ranges(), part, donated);
}

Tensor scattered(const Op& op, const Tensor& x, const Selection& selection, const Tensor& value) {
  if (&op == &prim::scatter && selection.is_everything()) return reshape(selection.arranged(value), x.shape());
  if (&op != &prim::scatter_max && selection.suits_strided_write()) {
    return reshape(written(op, reshape(x, selection.extents()), selection, value, {}), x.shape());
  }
  // A concatenation needs no indices, and a graph can fuse it with the ops around it.
  if (&op != &prim::scatter_max && selection.is_large_box()) {
    return selection.surrounded(x, &op == &prim::scatter ? value : selection.read(x) + selection.broadcast(value));
  }
  const auto [shape, indices, updates, attrs] = selection.scatter(value);
  const Tensor target = reshape(x, shape);
  return reshape(dispatch_one(op, {&target, &indices, &updates}, attrs), x.shape());
}

// maximum(old, given). As in scatter_max, an old value of -inf gets no share of the gradient.
Tensor raised(const Tensor& old, const Tensor& given) {
  return is_floating(old.dtype()) ? where(old == -HUGE_VAL, given, maximum(old, given)) : maximum(old, given);
}

// Computes the update at every position that the mask covers, and keeps it only where the mask is true. No shape then
// depends on data.
Tensor masked(const Op& op, const Tensor& x, Selection& selection, const Tensor& value) {
  const Tensor mask = selection.lift_mask();
  const Tensor old = selection.read(x), given = selection.broadcast(value);
  Tensor changed = &op == &prim::scatter ? given : &op == &prim::scatter_add ? old + given : raised(old, given);
  return scattered(prim::scatter, x, selection, where(mask, std::move(changed), old));
}

Tensor updated(const Op& op, const Tensor& x, std::span<const Index> indices, const Operand& operand) {
  Selection selection("at", x.spec(), indices);
  const Tensor value = value_for(x.spec(), operand);
  if (selection.uncounted_mask(value).defined()) return masked(op, x, selection, value);
  selection.resolve();
  return scattered(op, x, selection, value);
}

// The Variable holds a placeholder during `change(target)`, which may then have the only handle to the buffer, and
// write in place.
void change_in_place(const Variable& variable, const Shape& shape, const auto& change) {
  const VariableLock lock({&variable, 1});
  const TensorSpec merged = TensorSpec::row_major("at", shape, variable.dtype(), variable.device());
  require_values("at", lock.value(0));
  Tensor target = make_view(lock.value(0), merged, 0);
  const auto give_back = [&] { lock.replace(0, make_view(target, variable.spec(), 0)); };
  lock.replace(0, make_placeholder(variable.spec()));
  try {
    target = change(target);
  } catch (...) {
    give_back();  // A scatter checks every index before it writes over its input.
    throw;
  }
  give_back();
}

void scatter_in_place(const Op& op, const Variable& variable, const Selection& selection, const Tensor& value) {
  if (&op != &prim::scatter_max && selection.suits_strided_write()) {
    return change_in_place(variable, selection.extents(), [&](const Tensor& target) {
      return written(op, target, selection, value, Positions::only(0));
    });
  }
  const Selection::Scatter scatter = selection.scatter(value);
  change_in_place(variable, scatter.shape, [&](const Tensor& target) {
    return dispatch_one(op, {&target, &scatter.indices, &scatter.updates}, scatter.attrs, Positions::only(0));
  });
}

void update(const Op& op, const Variable& variable, std::span<const Index> indices, const Operand& operand) {
  Selection selection("at", variable.spec(), indices);
  const Tensor value = value_for(variable.spec(), operand);
  // If a mask is smaller than the Variable, as a mask of rows is, finding its true positions is cheaper than updating
  // everything.
  const Tensor mask = selection.uncounted_mask(value);
  const bool by_mask = mask.defined() && (is_placeholder(mask) || mask.size() == variable.size());
  if (!by_mask) selection.resolve();
  if (!by_mask && !Interceptor::any_active()) return scatter_in_place(op, variable, selection, value);
  const VariableLock lock({&variable, 1});
  variable.assign(by_mask ? masked(op, variable, selection, value) : scattered(op, variable, selection, value));
}

// Maps a dtype's values to themselves in reverse order, which turns a minimum into a maximum. It is its own inverse.
// For integers it flips every bit, which is right for unsigned dtypes too.
Tensor mirrored(const Tensor& x) {
  return x.dtype() == DType::boolean ? logical_not(x) : is_floating(x.dtype()) ? -x : -x - 1;
}

// For each of the indices, which differ only along the axis, the place of the last one that has the same position.
Tensor last_repeats(Tensor indices, int64_t axis, int64_t extent) {
  for (int64_t other = 0; other < indices.ndim(); ++other) {
    if (other != axis) indices = slice(indices, other, Slice(0, 1));
  }
  if (indices.size() == 1) return zeros_like(indices);
  const Tensor positions = flatten(where(indices < 0, indices + extent, indices)), order = argsort(positions);
  const Tensor ends = searchsorted(take(positions, order, 0), positions, {.right = true});
  return reshape(take(order, ends - 1, 0), indices.shape());
}

// Raises the selected elements to at least the value, in the order that `ranked` gives. If they are few, the maxima are
// found among copies of them. So neither the update nor its derivatives need the rest of `x`.
Tensor bounded(const Tensor& x, std::span<const Index> indices, const Operand& operand,
               Tensor (*ranked)(const Tensor&)) {
  Selection selection("at", x.spec(), indices);
  const Tensor value = ranked(value_for(x.spec(), operand));
  if (selection.uncounted_mask(value).defined()) return ranked(masked(prim::scatter_max, ranked(x), selection, value));
  selection.resolve();
  const auto [shape, positions, updates, attrs] = selection.scatter(value);
  const int64_t axis = attrs.axis;
  if (updates.size() == 0 || updates.shape()[axis] > shape[axis] / 32) {
    return reshape(ranked(scatter_max(ranked(reshape(x, shape)), positions, updates, axis)), x.shape());
  }
  const Tensor target = reshape(x, shape), old = ranked(gather(target, positions, axis));
  const Tensor maxima = scatter_max(old, last_repeats(positions, axis, shape[axis]), updates, axis);
  return reshape(scatter(target, positions, ranked(maxima), axis), x.shape());
}

}  // namespace

Index::Index(const Variable& variable) : value(variable.value()) {}

Tensor Tensor::operator[](const Index& index) const { return (*this)[{index}]; }

Tensor Tensor::operator[](std::initializer_list<Index> indices) const { return (*this)[std::span(indices)]; }

Tensor Tensor::operator[](std::span<const Index> indices) const {
  Selection selection("index", spec(), indices);
  selection.resolve();
  return selection.read(*this);
}

Tensor IndexedTensor::set(Operand value) const { return updated(prim::scatter, x_, indices_, value); }
Tensor IndexedTensor::add(Operand value) const { return updated(prim::scatter_add, x_, indices_, value); }
Tensor IndexedTensor::max(Operand value) const {
  return bounded(x_, indices_, value, [](const Tensor& x) { return x; });
}
Tensor IndexedTensor::min(Operand value) const { return bounded(x_, indices_, value, mirrored); }

void IndexedVariable::assign(Operand value) const { update(prim::scatter, variable_, indices_, value); }
void IndexedVariable::assign_add(Operand value) const { update(prim::scatter_add, variable_, indices_, value); }
void IndexedVariable::assign_max(Operand value) const { update(prim::scatter_max, variable_, indices_, value); }

IndexedTensor at(const Tensor& x, std::initializer_list<Index> indices) { return {x, indices}; }
IndexedTensor at(const Tensor& x, const Index& index) { return at(x, {index}); }
IndexedTensor at(const Tensor& x, std::span<const Index> indices) { return {x, {indices.begin(), indices.end()}}; }

IndexedVariable at(const Variable& x, std::initializer_list<Index> indices) { return {x, indices}; }
IndexedVariable at(const Variable& x, const Index& index) { return at(x, {index}); }
IndexedVariable at(const Variable& x, std::span<const Index> indices) { return {x, {indices.begin(), indices.end()}}; }

Tensor repeat(const Tensor& x, int64_t count, std::optional<int64_t> axis) {
  if (!axis) return repeat(flatten(x), count, 0);
  const int64_t along = resolve_axis("repeat", *axis, x.spec());
  Shape shape = x.shape();
  shape.insert(shape.begin() + along + 1, count);
  const TensorSpec copies = TensorSpec::row_major("repeat", shape, x.dtype());
  return flatten(broadcast_to(expand_dims(x, along + 1), copies.shape), along, along + 1);
}

Tensor repeat(const Tensor& x, const Tensor& counts, std::optional<int64_t> axis) {
  if (!axis) return repeat(flatten(x), counts, 0);
  const int64_t size = x.shape()[resolve_axis("repeat", *axis, x.spec())];
  if (!is_integer(counts.dtype()) || !broadcasts_to(counts.shape(), {size})) {
    fail("repeat: the counts are {}, but must be 1 or {} integers for axis {} of {}", counts.spec(), size, *axis,
         x.spec());
  }
  require_known("repeat", counts, "give one count as a number, or `take` at positions that are computed outside");
  if (size == 0) return x;
  const auto find_sources = [&] {
    const Interceptor::Bypass bypass;
    const Tensor bounds = stack({min(counts), max(counts)}).to(Device::cpu());
    const Scalar least = integer_item(bounds[0]), most = integer_item(bounds[1]);
    if (to_int128(least) < 0) fail("repeat: the count {} is negative", least.to_string());
    if (to_int128(most) > INT64_MAX / size)
      fail("repeat: the count {} is too large for {}", most.to_string(), x.spec());
    const Tensor ends = cumsum(broadcast_to(counts.astype(DType::i64), {size}));
    return searchsorted(ends, arange(ends[-1].item<int64_t>(), DType::i64, counts.device()), {.right = true});
  };
  return take(x, find_sources(), *axis);
}

}  // namespace reel
