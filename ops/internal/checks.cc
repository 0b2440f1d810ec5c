#include "reel/ops/internal/checks.h"

#include <bit>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"

namespace reel {

int64_t resolve_axis(std::string_view caller, int64_t axis, const TensorSpec& x, int64_t added) {
  const int64_t ndim = x.ndim() + added;
  if (ndim == 0) fail("{}: axis {} is out of range for {}, which has no axes", caller, axis, x);
  if (axis < -ndim || axis >= ndim) {
    fail("{}: axis {} is out of range for {}: it must be from {} to {}", caller, axis, x, -ndim, ndim - 1);
  }
  return axis < 0 ? axis + ndim : axis;
}

AxisSet resolve_axes(std::string_view caller, const Axes& axes, const TensorSpec& x) {
  AxisSet set;
  if (!axes.list()) {
    for (int64_t axis = 0; axis < x.ndim(); ++axis) set.add(axis);
    return set;
  }
  for (const int64_t given : *axes.list()) {
    const int64_t axis = resolve_axis(caller, given, x);
    if (set.has(axis)) fail("{}: the axes {} name axis {} of {} twice", caller, *axes.list(), axis, x);
    set.add(axis);
  }
  return set;
}

std::optional<Shape> resolve_shape(Shape shape, int64_t count) {
  int64_t* unknown = nullptr;
  int64_t known = 1;
  for (int64_t& size : shape) {
    if (size == -1 && !unknown) {
      unknown = &size;
    } else if (size < 0 || __builtin_mul_overflow(known, size, &known)) {
      return std::nullopt;
    }
  }
  if (unknown ? known == 0 || count % known != 0 : known != count) return std::nullopt;
  if (unknown) *unknown = count / known;
  return shape;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.ndim() < b.ndim()) return broadcast_shapes(b, a);
  Shape result = a;
  for (int64_t axis = -b.ndim(); axis < 0; ++axis) {
    if (a[axis] == 1) {
      result[axis] = b[axis];
    } else if (b[axis] != 1 && b[axis] != a[axis]) {
      return std::nullopt;
    }
  }
  return result;
}

void require_shape(std::string_view caller, std::string_view role, const TensorSpec& x, const Shape& shape) {
  if (x.shape != shape) fail("{}: the {} is {}, but must have the shape {}", caller, role, x, shape);
}

void require_floating(std::string_view caller, const TensorSpec& x) {
  if (!is_floating(x.dtype)) fail("{}: {} is not floating-point; convert it with astype", caller, x);
}

void require_same_dtype(std::string_view caller, const TensorSpec& a, const TensorSpec& b) {
  if (a.dtype != b.dtype) fail("{}: the dtypes of {} and {} differ; convert one with astype", caller, a, b);
}

DType promoted(std::string_view caller, DType a, DType b) try {
  return promote_types(a, b);
} catch (const Error& error) {
  fail("{}: {}", caller, error.what());
}

Specs like_floating_input(const Call& call) {
  require_floating(call.op.name, call[0].spec());
  return {call.result(call[0].shape(), call[0].dtype())};
}

void require_input(const Call& call, size_t i, const TensorSpec& expected) {
  if (call[i].shape() != expected.shape || call[i].dtype() != expected.dtype) {
    fail("{}: input {} is {}, but must be {}", call.op.name, i, call[i].spec(), expected);
  }
}

void require_ndim(const Call& call, size_t i, int64_t least, int64_t most) {
  if (call[i].ndim() < least) fail("{}: input {}, {}, has too few axes", call.op.name, i, call[i].spec());
  if (call[i].ndim() > most) fail("{}: input {}, {}, has too many axes", call.op.name, i, call[i].spec());
}

void require_axis(const Call& call, int64_t axis) {
  if (axis < 0 || axis >= call[0].ndim()) fail("{}: {} has no axis {}", call.op.name, call[0].spec(), axis);
}

Specs require_forward(const Call& call, const Op& forward, const Specs& inputs) {
  Specs outputs = infer_untrusted(forward, inputs, call.attrs);
  require_input(call, 0, outputs[0]);
  return outputs;
}

void check_reduction(const Call& call) {
  const uint64_t axes = call.attrs.as<ReduceAttrs>().axes.bits;
  if (axes != 0) require_axis(call, std::bit_width(axes) - 1);
}

}  // namespace reel
