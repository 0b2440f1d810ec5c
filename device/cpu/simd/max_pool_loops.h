// The loops of max pooling and its gradient.
#pragma once

#include <cstdint>

#include "reel/core/backend.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {

/// Computes the channels from `begin` to `end` of one image. Every buffer is channels-last, and f32 or f64.
using MaxPoolLoop = void (*)(const Buffers& buffers, const Window& window, int64_t channels, int64_t image,
                             int64_t begin, int64_t end);
MaxPoolLoop max_pool_loop(const Op& op, DType dtype);

}  // namespace reel::cpu
