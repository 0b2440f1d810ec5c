// The CPU back end.
#pragma once

#include "reel/core/backend.h"

namespace reel::cpu {

/// The back end is created on first use and never destroyed, so that tensors in static storage can outlive everything
/// else.
Backend& backend();

/// Returns lines of text that describe the threads, the instruction sets and the libraries.
std::vector<std::string> describe();

}  // namespace reel::cpu
