// A third back end, of which nothing in the library knows. It is synchronous like the CPU, but like a GPU it has memory
// that the host cannot read: every byte is stored inverted.
#pragma once

#include <map>
#include <string>

#include "reel/core/backend.h"
#include "reel/ops/internal/fused.h"

namespace reel::toy {

inline constexpr auto kind = static_cast<Device::Kind>(100);
inline constexpr Device device{kind, 0};

/// What the back end says about itself. A test may change it to see what the passes do, but the kernels stay the same.
struct Answers {
  const Op* preferred = &fused::matmul_add;  ///< The only fused op that it prefers, in every dtype.
  bool can_fuse = false;
  bool is_asynchronous = false;
};
Answers& answers();

/// How many times the kernel of each op has run.
std::map<std::string, int>& launches();

/// It has kernels for a few ops on bool, i64, f32 and f64.
Backend& backend();

}  // namespace reel::toy
