// How a workload is timed. It knows nothing of Reel, so that the C++ peers are timed by the same code.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace reel::bench {

/// How long to time, after the first step.
struct Budget {
  /// Warm up for a fifth of this, time blocks of steps for this, and take the median. A step that takes longer than
  /// this is timed once.
  double seconds = 1;

  std::optional<int64_t> steps;  ///< If set, take the mean of exactly this many steps instead, with no warm-up.
};

struct Measurement {
  double step_ms = 0;
  double first_step_ms = 0;
  double peak_mb = 0;  ///< The most memory that the whole process has had resident, in 10^6 bytes.
};

/// How long `run` takes for the given number of steps.
double time_ms(const std::function<void(int64_t steps)>& run, int64_t steps);

/// Times `run`, which takes the given number of steps. The first step's time and the peak belong to the workload
/// only if the process has run no other.
Measurement measure(const std::function<void(int64_t steps)>& run, const Budget& budget);

}  // namespace reel::bench
