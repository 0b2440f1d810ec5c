// The attributes of the primitives: what an op's public function tells its record and its kernels.
// Every field is 64 bits wide, and every axis is at least 0.
#pragma once

#include <cstdint>

#include "reel/core/device.h"
#include "reel/core/dtype.h"
#include "reel/ops/size2d.h"

namespace reel {

/// A DType, widened to a field.
class DTypeAttr {
 public:
  DTypeAttr(DType dtype = DType::f32) : code_(static_cast<int64_t>(dtype)) {}
  operator DType() const { return static_cast<DType>(code_); }

 private:
  int64_t code_;
};

/// A Device, widened to fields.
class DeviceAttr {
 public:
  DeviceAttr(Device device = Device::cpu()) : is_gpu_(device != Device::cpu()), ordinal_(device.ordinal()) {}
  operator Device() const { return is_gpu_ ? Device::cuda(static_cast<int>(ordinal_)) : Device::cpu(); }

 private:
  int64_t is_gpu_;
  int64_t ordinal_;
};

/// A set of axes, one bit each.
struct AxisSet {
  uint64_t bits = 0;

  bool has(int64_t axis) const { return (bits >> axis & 1) != 0; }
  void add(int64_t axis) { bits |= uint64_t{1} << axis; }
};

/// sum, prod, max, min, argmax, argmin.
struct ReduceAttrs {
  AxisSet axes;
  int64_t keepdims;
};

/// concat, cumsum, recurrence, softmax, log_softmax and their backward ops.
struct AxisAttrs {
  int64_t axis;
};

/// slice and slice_backward: `count` positions from `start`, `step` apart, on an axis of size `extent`.
struct SliceAttrs {
  int64_t axis;
  int64_t extent;
  int64_t start;
  int64_t count;
  int64_t step;
};

/// gather and the scatters. Their other axes are already broadcast.
struct GatherAttrs {
  int64_t axis;
  int64_t labels = false;  ///< The indices are class labels, which do not count from the end.
};

/// argsort: the i64 positions of the first `count` elements of a stable sort along the axis.
struct SortAttrs {
  int64_t axis;
  int64_t descending;
  int64_t count;
};

/// searchsorted: (sorted, values), whose leading axes are the same, gives where each value belongs on the last axis.
struct SearchAttrs {
  int64_t right;  ///< After the elements that equal it, and not before them.
};

/// How a window moves over an image.
struct Window {
  Size2d image;
  Size2d kernel;
  Size2d stride;
  Size2d padding;
  Size2d dilation = 1;

  /// The number of places that the window takes.
  Size2d output() const {
    return {(image.height + 2 * padding.height - dilation.height * (kernel.height - 1) - 1) / stride.height + 1,
            (image.width + 2 * padding.width - dilation.width * (kernel.width - 1) - 1) / stride.width + 1};
  }
};

/// conv2d and its backward ops.
struct ConvAttrs {
  Window window;
  int64_t groups;
};

/// The pools and their backward ops.
struct PoolAttrs {
  Window window;
  int64_t count_include_pad = true;
};

/// The norms and their backward ops.
struct NormAttrs {
  double eps;
};

/// attention: (query, key, value[, mask]) gives the output, and the logarithm of each softmax's denominator.
/// attention_backward: (gradient, query, key, value, output, that logarithm[, mask]) gives the first three's gradients.
/// All are [batch, heads, positions, features], but the logarithm, which has no features and is in the compute dtype.
/// The mask has four axes and broadcasts to [batch, heads, queries, keys]; it is bool, or of the others' dtype.
/// A query that sees no key has an output of 0 and a logarithm of -inf.
struct AttentionAttrs {
  double scale;
  int64_t causal;  ///< Query `i` sees the keys up to `i` only.
};

// cross_entropy: (logits [examples, classes], i64 labels [examples]) gives each example's loss, in the compute dtype.
// cross_entropy_backward: (gradient, logits, labels) gives the logits' gradient. Neither has attributes.

/// rnn: (projected, weight, bias, initial, active) gives the state after each step, and `recurrent`.
/// rnn_backward: (gradient, those five, those two) gives the gradients of `projected`, `recurrent` and `initial`.
///
///   projected, recurrent   [steps, batch, gates * hidden]: the gates' terms from the input, and from the last state
///   weight, bias           [gates * hidden, hidden] and [gates * hidden], which make `recurrent`
///   a state                [batch, parts * hidden]: the hidden state, and then an LSTM's cell state
///   active                 bool [steps, batch]. Where it is false, the state stays as it is
struct RnnAttrs {
  int64_t is_lstm;  ///< Or else a GRU. The gates are in PyTorch's order.

  int64_t gates() const { return is_lstm ? 4 : 3; }
  int64_t parts() const { return is_lstm ? 2 : 1; }
};

/// random_uniform, whose input is the generator's state and whose output is a vector.
struct RandomAttrs {
  int64_t count;
  DTypeAttr dtype;
};

/// adamw_update: (parameter, first moment, second moment, gradient, decay, step size, variance scale) gives the new
/// values of the first three. The last three inputs change with every step, and are 0-d tensors.
struct AdamWAttrs {
  double beta1;
  double beta2;
  double eps;
};

}  // namespace reel
