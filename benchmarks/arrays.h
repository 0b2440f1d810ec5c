// The workloads that are a few calls on large arrays: products, linear algebra, and other single ops.
#pragma once

#include <span>

#include "benchmarks/workloads.h"

namespace reel::bench {

/// `Settings::width` sets the side of a matrix or a grid. `Settings::batch` sets the number of small matrices, points,
/// rows or elements.
std::span<const Workload> array_workloads();

}  // namespace reel::bench
