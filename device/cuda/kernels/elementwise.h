// The source of a fused loop's instructions, for the kernels that run them.
#pragma once

#include <string>
#include <string_view>

#include "reel/device/cuda/jit/loop.h"
#include "reel/ops/internal/fused.h"

namespace reel::cuda {

/// Lines that compute each value but the sums from the inputs. The variable of a value is `prefix` and its number.
std::string instruction_lines(const Gpu& gpu, Loop& loop, const FusedLoop& fused, std::string_view prefix);

}  // namespace reel::cuda
