// The error of gather and the scatters, which kernels and generated code share.
#pragma once

#include <string_view>

#include "reel/core/fail.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

[[noreturn]] inline void throw_bad_index(std::string_view caller, int64_t index, GatherAttrs attrs,
                                         const TensorSpec& indexed) {
  const int64_t size = indexed.shape[attrs.axis];
  if (attrs.labels) fail("{}: label {} is out of range for {} classes or embeddings", caller, index, size);
  fail("{}: index {} is out of range for axis {} of {}, which has size {}", caller, index, attrs.axis, indexed, size);
}

}  // namespace reel
