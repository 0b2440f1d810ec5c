#include "reel/device/cuda/host/fallbacks.h"

#include <array>
#include <atomic>

#include "reel/core/fail.h"
#include "reel/core/log.h"

namespace reel::cuda {
namespace {

// In the order of Fallback.
constexpr std::array consequences{
    "a traced step runs kernel by kernel, and not as a CUDA graph",
    "a CUDA graph could not be captured, so a traced step may run slower",
    "cuBLASLt does not take a matrix product, so a much slower kernel runs",
    "cuDNN does not take an op, so simpler ops run, which take more time and memory",
};

constinit std::array<std::atomic<int64_t>, consequences.size()> counts{};

}  // namespace

void note_fallback(Fallback kind, std::string_view reason) {
  const auto index = static_cast<size_t>(kind);
  const std::string text = message("{}: {}", consequences.at(index), reason);
  if (counts.at(index)++ > 0) return logging::debug(text);
  logging::warn(text + " (REEL_LOG=debug shows each further case)");
}

int64_t fallback_count(Fallback kind) { return counts.at(static_cast<size_t>(kind)); }

int64_t unexpected_fallbacks() {
  return fallback_count(Fallback::failed_capture) + fallback_count(Fallback::rejected_product) +
         fallback_count(Fallback::refused_by_cudnn);
}

}  // namespace reel::cuda
