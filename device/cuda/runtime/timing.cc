#include "reel/device/cuda/runtime/timing.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "reel/core/fail.h"
#include "reel/core/log.h"

namespace reel::cuda {
namespace {

// Returns the shortest time among `timed_runs` runs. One untimed run before them loads the kernel.
double least_seconds(const Gpu& gpu, const std::function<void()>& launch, int timed_runs) {
  std::vector<Event> ends;
  for (int run = 0; run <= timed_runs; ++run) {
    launch();
    ends.push_back(record_event(gpu));
  }
  REEL_DRIVER(cuEventSynchronize, ends.back().get());
  double least = INFINITY;
  for (int run = 0; run < timed_runs; ++run) least = std::min(least, seconds_between(ends[run], ends[run + 1]));
  return least;
}

}  // namespace

Event record_event(const Gpu& gpu) {
  CUevent created = nullptr;
  REEL_DRIVER(cuEventCreate, &created, CU_EVENT_DEFAULT);
  Event event(created, [](CUevent done) { REEL_TRY_DRIVER(cuEventDestroy, done); });
  REEL_DRIVER(cuEventRecord, created, gpu.stream());
  return event;
}

double seconds_between(const Event& first, const Event& last) {
  float milliseconds = 0;
  REEL_DRIVER(cuEventElapsedTime, &milliseconds, first.get(), last.get());
  return milliseconds / 1e3;
}

std::optional<size_t> find_fastest(const Gpu& gpu, size_t count, const std::function<void(size_t)>& launch) {
  std::optional<size_t> best;
  double least = INFINITY;
  for (size_t i = 0; i < count; ++i) {
    try {
      const auto launch_it = [&] { launch(i); };
      // Some candidates are a hundred times slower than the best, so only a promising one is run again.
      if (least_seconds(gpu, launch_it, 1) > 2 * least) continue;
      if (const double time = least_seconds(gpu, launch_it, 3); time < least) {
        best = i;
        least = time;
      }
    } catch (const Error& error) {
      gpu.wait();  // Throws if the GPU itself has failed.
      logging::debug(message("candidate {} of {} is passed over: {}", i + 1, count, error.what()));
    }
  }
  return best;
}

Stopwatch::Stopwatch(const Gpu& gpu) : gpu_(gpu), origin_(record_event(gpu)) {
  REEL_DRIVER(cuEventSynchronize, origin_.get());
  origin_seconds_ = seconds_now();
}

std::function<Backend::Interval()> Stopwatch::timed(const Backend::Action& action) const {
  const Event start = record_event(gpu_);
  action();
  return [this, start, end = record_event(gpu_)] {
    const Gpu::Scope scope(gpu_);
    REEL_DRIVER(cuEventSynchronize, end.get());
    return Backend::Interval{origin_seconds_ + seconds_between(origin_, start), seconds_between(start, end)};
  };
}

}  // namespace reel::cuda
