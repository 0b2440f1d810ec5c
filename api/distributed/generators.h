// The random states that the ranks keep the same.
#pragma once

#include <algorithm>

#include "reel/core/variable.h"
#include "reel/ops/random.h"

namespace reel::distributed {

/// The random state of the CPU, and that of the GPU which holds any of the Variables.
inline NamedVariables generators_for(const NamedVariables& variables) {
  NamedVariables generators;
  const auto on_gpu =
      std::ranges::find_if(variables, [](const auto& entry) { return entry.second.device() != Device::cpu(); });
  if (on_gpu != variables.end()) {
    generators.emplace_back("the GPU's random state", random::state(on_gpu->second.device()));
  }
  generators.emplace_back("the random state", random::state(Device::cpu()));
  return generators;
}

}  // namespace reel::distributed
