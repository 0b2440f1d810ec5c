#include "reel/device/cuda/runtime/stopwatch.h"

namespace reel::cuda {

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
