// Parts of a file of expected values.
#pragma once

#include <string>

#include "reel/state.h"

namespace reel::testing {

/// The tensors whose keys begin with `folder` and a slash. That prefix is removed from the keys.
inline StateDict under(const std::string& folder, const StateDict& all) {
  StateDict part;
  for (const auto& [key, value] : all) {
    if (key.starts_with(folder + "/")) part[key.substr(folder.size() + 1)] = value;
  }
  return part;
}

}  // namespace reel::testing
