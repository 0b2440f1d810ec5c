// The choice between a traced function and an eager one.
#pragma once

#include <functional>

#include "reel/graph/trace.h"

namespace reel::examples {

/// `trace(function)`, or if `eager` the function itself. Callers cannot tell them apart.
template <class F>
auto traced_unless(bool eager, const F& function) {
  std::function chosen = function;
  if (!eager) chosen = trace(function);
  return chosen;
}

}  // namespace reel::examples
