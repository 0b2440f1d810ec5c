// The op that attaches a user's derivative rules to a function's results.
#pragma once

#include <cstdint>

#include "reel/core/op.h"

namespace reel {

/// (arguments..., results...): returns the results. A graph file holds the op without its rules, which are code.
extern const Op custom_gradient_op;

struct CustomGradientAttrs {
  int64_t arguments;

  static constexpr auto fields() { return std::array{REEL_FIELD(CustomGradientAttrs, arguments)}; }
};

}  // namespace reel
