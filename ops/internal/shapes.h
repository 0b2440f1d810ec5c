// Helpers for shapes, and for other lists of one number for each axis, that several families of ops share.
#pragma once

#include "reel/core/shape.h"

namespace reel {

/// `shape`, but with `size` on `axis`.
inline Shape with_size(Shape shape, int64_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

inline Shape followed_by(Shape first, const Shape& second) {
  for (const int64_t number : second) first.push_back(number);
  return first;
}

/// The order of axes that undoes a transpose by `order`.
inline Shape inverse_order(const Shape& order) {
  Shape inverse(order.size());
  for (int64_t i = 0; i < order.ndim(); ++i) inverse[order[i]] = i;
  return inverse;
}

}  // namespace reel
