// The lengths of a batch's padded sequences.
#pragma once

#include <string_view>

#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/view.h"

namespace reel::nn {

/// `lengths`, which a message calls `role`, as i64[batch] on `device`. Each must be from 0 to `most`. Where the host
/// cannot read them, it is the gather that refuses a bad one.
inline Tensor checked_lengths(std::string_view caller, std::string_view role, const Tensor& lengths, int64_t batch,
                              int64_t most, Device device) {
  if (!is_integer(lengths.dtype()) || lengths.ndim() > 1 || lengths.size() != batch) {
    fail("{}: the {} are {}, but must be {} integers", caller, role, lengths.spec(), batch);
  }
  const Tensor indices = as_labels(message("{}, {}", caller, role), lengths, most + 1).to(device);
  return take(arange(most + 1, DType::i64, device), reshape(indices, {batch}), 0);
}

}  // namespace reel::nn
