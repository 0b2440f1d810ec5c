// The workloads of scientific code, all in f64: loops of small ops, stencils and pairwise sums.
#pragma once

#include <span>

#include "benchmarks/workloads.h"

namespace reel::bench {

/// `Settings::batch` sets the steps of each loop, or the number of bodies. `Settings::width` sets a grid's side.
std::span<const Workload> loop_workloads();

}  // namespace reel::bench
