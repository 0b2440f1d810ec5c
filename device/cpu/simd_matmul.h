// Reel's own f32 product, as a part of another kernel.
#pragma once

#include "reel/core/backend.h"
#include "reel/device/cpu/simd/matmul_loop.h"

namespace reel::cpu {

/// Whether a product of this depth must be Reel's own. oneDNN's adds up to 1024 terms in one chain.
inline bool needs_short_chains(const MatmulLoop& loop, int64_t depth) {
  return loop.rivals_library && depth > longest_chain;
}

/// From (a, b, addend) to c, on all threads. The product gives their sizes and strides, and none of their addresses.
Kernel product_kernel(const Product& product, const MatmulLoop& loop);

}  // namespace reel::cpu
