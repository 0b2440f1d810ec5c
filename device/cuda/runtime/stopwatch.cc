#include "reel/device/cuda/runtime/stopwatch.h"

namespace reel::cuda {
namespace {

double seconds_between(CUevent first, CUevent last) {
  float milliseconds = 0;
  REEL_DRIVER(cuEventElapsedTime, &milliseconds, first, last);
  return milliseconds / 1e3;
}

}  // namespace

Stopwatch::Stopwatch(const Gpu& gpu) : gpu_(gpu), origin_(record()) {
  REEL_DRIVER(cuEventSynchronize, origin_.get());
  origin_seconds_ = seconds_now();
}

Stopwatch::Event Stopwatch::record() const {
  CUevent created = nullptr;
  REEL_DRIVER(cuEventCreate, &created, CU_EVENT_DEFAULT);
  Event event(created, [](CUevent done) { REEL_TRY_DRIVER(cuEventDestroy, done); });
  REEL_DRIVER(cuEventRecord, created, gpu_.stream());
  return event;
}

std::function<Backend::Interval()> Stopwatch::timed(const Backend::Action& action) const {
  const Event start = record();
  action();
  return [this, start, end = record()] {
    const Gpu::Scope scope(gpu_);
    REEL_DRIVER(cuEventSynchronize, end.get());
    return Backend::Interval{origin_seconds_ + seconds_between(origin_.get(), start.get()),
                             seconds_between(start.get(), end.get())};
  };
}

}  // namespace reel::cuda
