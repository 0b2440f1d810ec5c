// Turns the function for one step of a workload into a Job's loop over steps, eager or traced.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "benchmarks/workloads.h"
#include "reel/core/tree.h"
#include "reel/graph/trace.h"

namespace reel::bench {

/// The loop is instantiated with each step, so that an indirect call is no part of a step's time.
template <class Step, class... Inputs>
Run repeated(Step step, const Inputs&... inputs) {
  return [step = std::move(step), inputs...](int64_t steps) mutable -> std::vector<Tensor> {
    while (--steps > 0) step(inputs...);
    return tree::leaves(step(inputs...));
  };
}

/// A step takes its inputs as arguments: if it captured them, a trace could fold all its work into a constant.
template <class Step, class... Inputs>
Run steps_of(const Settings& settings, const Step& step, const Inputs&... inputs) {
  return settings.execution == Execution::traced ? repeated(trace(step), inputs...) : repeated(step, inputs...);
}

}  // namespace reel::bench
