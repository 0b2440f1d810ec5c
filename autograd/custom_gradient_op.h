// The op that gives a function's results a user's derivative rules.
#pragma once

#include <cstdint>

#include "reel/core/op.h"

namespace reel {

/// (arguments..., results...) gives the results again. A graph file holds the op without its rules, which are code.
extern const Op custom_gradient_op;

struct CustomGradientAttrs {
  int64_t arguments;

  static constexpr auto fields() { return std::array{REEL_FIELD(CustomGradientAttrs, arguments)}; }
};

}  // namespace reel
