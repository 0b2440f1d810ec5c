// Reel gives the right result even where one of NVIDIA's fast paths refuses the work, but it never does so in silence.
#pragma once

#include <cstdint>
#include <string_view>

#include "reel/core/error.h"

namespace reel::cuda {

enum class Fallback : uint8_t {
  uncapturable_step,  ///< A step has an op that no CUDA graph can hold. Unlike the others, this is a known limit.
  failed_capture,
  rejected_product,
  refused_by_cudnn,
};

/// Counts a fallback. The first of each kind is logged as a warning, and the later ones for debugging.
void note_fallback(Fallback kind, std::string_view reason);

/// How many fallbacks of a kind this process has had.
int64_t fallback_count(Fallback kind);

/// The count of all the kinds that should not happen.
int64_t unexpected_fallbacks();

/// Thrown during a capture by work that a CUDA graph is known not to hold.
class Uncapturable : public Error {
 public:
  using Error::Error;
};

}  // namespace reel::cuda
