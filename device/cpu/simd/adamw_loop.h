// The loop of the fused AdamW step.
#pragma once

#include <cstdint>

#include "reel/core/backend.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {

/// Updates the contiguous f32 or f64 elements from `begin` to `end`. The three 0-d inputs are f64.
using AdamWLoop = void (*)(const Buffers& buffers, const AdamWAttrs& attrs, int64_t begin, int64_t end);
AdamWLoop adamw_loop(DType dtype);

}  // namespace reel::cpu
