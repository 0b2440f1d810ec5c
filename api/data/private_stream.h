// Random numbers for one example, which do not depend on what other threads draw.
#pragma once

#include <cstdint>

#include "reel/core/interceptor.h"
#include "reel/core/tensor.h"

namespace reel::data::detail {

/// While it lives, reel::random on this thread is as after `random::seed(seed)`, and the shared state stays as it is.
class PrivateStream final : public Interceptor {
 public:
  explicit PrivateStream(uint64_t seed) : seed_(seed) { attach(); }

  Tensor read(const Variable& variable) override;
  void write(const Variable& variable, const Tensor& value) override;

 private:
  uint64_t seed_;
  Tensor state_;  // From the first draw on.
};

}  // namespace reel::data::detail
