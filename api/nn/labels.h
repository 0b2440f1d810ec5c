// Looking up by integers that do not count from the end: class labels, rows of an embedding, and lengths of sequences.
#pragma once

#include <string_view>

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/view.h"

namespace reel::nn {

/// Like `gather`, but a negative label is an error. Apart from `axis`, the i64 labels broadcast to the shape of `x`.
inline Tensor gather_by_label(const Tensor& x, const Tensor& labels, int64_t axis) {
  const Tensor positions = broadcast_to(labels, with_size(x.shape(), axis, labels.shape()[axis]));
  return dispatch_one(prim::gather, {&x, &positions}, GatherAttrs{axis, /*labels=*/true});
}

/// Converts the lengths of padded sequences to i64[batch] on `device`. Each must be from 0 to `most`. Errors call them
/// `role`. Where the host cannot read the lengths, the gather refuses a bad one.
inline Tensor checked_lengths(std::string_view caller, std::string_view role, const Tensor& lengths, int64_t batch,
                              int64_t most, Device device) {
  if (!is_integer(lengths.dtype()) || lengths.ndim() > 1 || lengths.size() != batch) {
    fail("{}: the {} are {}, but must be {} integers", caller, role, lengths.spec(), batch);
  }
  const Tensor labels = as_labels(message("{}, {}", caller, role), lengths, most + 1).to(device);
  return gather_by_label(arange(most + 1, DType::i64, device), reshape(labels, {batch}), 0);
}

}  // namespace reel::nn
