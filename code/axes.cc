// The order of a nest's axes, and their merging.

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "reel/code/nest.h"

namespace reel::code {
namespace {

bool spans(const Nest& nest, const Term& term) {
  if (term.kind != Term::Kind::load || term.lookup) return false;
  for (int64_t axis = 0; axis < nest.shape.ndim(); ++axis) {
    if (nest.shape[axis] > 1 && term.array.strides[axis] == 0) return false;
  }
  return true;
}

bool can_merge(const Nest& nest, int64_t outer, int64_t inner) {
  bool even = nest.reduced.has(outer) == nest.reduced.has(inner);
  for_each_array(nest, [&](const Array& array) {
    even = even && array.strides[outer] == array.strides[inner] * nest.shape[inner];
  });
  return even && std::ranges::none_of(nest.terms, [&](const Term& term) {
           return term.kind == Term::Kind::pieces && term.axis == inner;
         });
}

}  // namespace

int64_t size_of(const Shape& shape) { return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }

bool is_tiny(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size < 8; }) && size_of(shape) <= 64;
}

Shape memory_order(const Nest& nest) {
  Shape order(nest.shape.size());
  std::iota(order.begin(), order.end(), 0);
  const auto main = std::ranges::find_if(nest.terms, [&](const Term& term) { return spans(nest, term); });
  if (main == nest.terms.end()) return order;
  const auto distance = [&](int64_t axis) {
    return std::pair(nest.shape[axis] == 1 ? INT64_MAX : std::abs(main->array.strides[axis]), -axis);
  };
  std::ranges::sort(order, std::greater(), distance);
  return order;
}

Strides dense_strides(const Shape& shape, const Shape& order, AxisSet skipped) {
  Strides strides(shape.size(), 0);
  for (int64_t i = order.ndim() - 1, stride = 1; i >= 0; --i) {
    if (!skipped.has(order[i])) strides[order[i]] = std::exchange(stride, stride * shape[order[i]]);
  }
  return strides;
}

bool reads_across_rows(const Nest& nest) {
  constexpr int64_t cached = 1 << 14, cache_line = 16;  // In elements.
  if (size_of(nest.shape) <= cached) return false;
  const int64_t inner = memory_order(nest).back();
  const auto is_transposed = [&](const Term& term) {
    if (!spans(nest, term) || std::abs(term.array.strides[inner]) < cache_line) return false;
    for (int64_t axis = 0; axis < nest.shape.ndim(); ++axis) {
      if (nest.shape[axis] >= cache_line && std::abs(term.array.strides[axis]) == 1) return true;
    }
    return false;
  };
  return nest.shape[inner] >= cache_line && std::ranges::any_of(nest.terms, is_transposed);
}

void simplify_axes(Nest& nest) {
  Shape shape, innermost;  // For each new axis, its size, and the last of the old axes that it is made of.
  Shape merged_into(nest.shape.size()), factor(nest.shape.size(), 1);
  AxisSet reduced;
  int64_t outermost = 0;
  for (const int64_t axis : memory_order(nest)) {
    if (nest.shape[axis] == 1) continue;
    if (!shape.empty() && can_merge(nest, innermost.back(), axis)) {
      shape.back() *= nest.shape[axis];
      factor[outermost] *= nest.shape[axis];
      innermost.back() = axis;
      continue;
    }
    if (nest.reduced.has(axis)) reduced.add(shape.ndim());
    merged_into[outermost = axis] = shape.ndim();
    shape.push_back(nest.shape[axis]);
    innermost.push_back(axis);
  }

  for_each_array(nest, [&](Array& array) {
    const Strides old = std::exchange(array.strides, {});
    for (const int64_t axis : innermost) array.strides.push_back(old[axis]);
  });
  for (Term& term : nest.terms) {
    if (term.kind != Term::Kind::pieces) continue;
    for (int64_t& end : term.ends) end *= factor[term.axis];
    term.axis = merged_into[term.axis];
  }
  nest.shape = std::move(shape);
  nest.reduced = reduced;
}

}  // namespace reel::code
