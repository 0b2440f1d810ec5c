// Tangents from an op's reverse rules, for the ops that have no forward rule.
#pragma once

#include "reel/core/op.h"

namespace reel {

/// The Jacobian of an elementwise op is diagonal, so each reverse rule is a forward rule too.
Tensors elementwise_tangents(const Jvp& j);

/// Any reverse rule is linear in the gradient, so its own reverse derivative is the forward rule.
Tensors transposed_tangents(const Jvp& j);

}  // namespace reel
