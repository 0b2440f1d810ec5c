// The loops that take the softmax of a row: for softmax, log-softmax, cross-entropy and their backward ops.
#pragma once

#include <cstdint>

#include "reel/core/backend.h"

namespace reel::cpu {

/// Computes the rows from `begin` to `end`. A row is `width` contiguous f32 or f64 elements, and labels are in range.
using SoftmaxLoop = void (*)(const Buffers& buffers, int64_t width, int64_t begin, int64_t end);
SoftmaxLoop softmax_loop(const Op& op, DType dtype);

}  // namespace reel::cpu
