// The workloads of a language model with the shapes of SmolLM2-135M, and random weights.
#pragma once

#include <span>

#include "benchmarks/workloads.h"

namespace reel::bench {

/// `Settings::batch` sets the number of tokens that are in the cache, or that are trained on.
std::span<const Workload> language_model_workloads();

}  // namespace reel::bench
