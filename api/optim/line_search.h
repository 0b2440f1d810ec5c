// The search along a line for a point that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5).
#pragma once

#include <cstdint>
#include <functional>

#include "reel/core/tensor.h"

namespace reel::optim {

/// The loss at some distance along the line.
struct Probe {
  double distance;
  double loss;
  double slope;
  Tensor gradient;
};

struct SearchLimits {
  int64_t retries;    ///< Probes after the first.
  double resolution;  ///< Distances closer than this are not told apart.
};

/// Starts at the distance `guess` from `origin`, whose slope is negative. At a limit, it gives the best probe.
Probe search_strong_wolfe(const std::function<Probe(double distance)>& probe, const Probe& origin, double guess,
                          SearchLimits limits);

}  // namespace reel::optim
