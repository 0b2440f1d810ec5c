#include "reel/device/cuda/runtime/recording.h"

#include <algorithm>
#include <cmath>

#include "reel/core/fail.h"
#include "reel/core/log.h"

namespace reel::cuda {
namespace {

constexpr size_t timed_runs = 4;

}  // namespace

double Recording::Form::least_seconds() const {
  double least = INFINITY;
  for (const auto& [start, end] : runs) least = std::min(least, seconds_between(start, end));
  return least;
}

bool Recording::is_timing() const { return forms_.size() == 2 && forms_[0].runs.size() < timed_runs; }

void Recording::choose() {
  if (forms_.size() == 1 || is_timing()) return;
  if (REEL_TRY_DRIVER(cuEventQuery, forms_[1].runs.back().second.get()) != CUDA_SUCCESS) return;
  forms_ = {std::ranges::min(forms_, {}, &Form::least_seconds)};
  forms_[0].runs.clear();
  logging::debug(forms_[0].branches == Branches::side_by_side ? "a CUDA graph's branches run side by side"
                                                              : "a CUDA graph's branches run in a row");
}

bool Recording::prepare(const Launches& launches) {
  choose();
  if (forms_[0].executable) return false;
  try {
    forms_[0].executable = capture(launches, forms_[0].branches);
    return true;
  } catch (const Error&) {
    if (forms_.size() == 1) throw;
    forms_.erase(forms_.begin());
    prepare(launches);
    return true;
  }
}

void Recording::launch() {
  const Event start = is_timing() ? record_event(gpu_) : nullptr;
  REEL_DRIVER(cuGraphLaunch, forms_[0].executable.get(), gpu_.stream());
  if (!start) return;
  forms_[0].runs.emplace_back(start, record_event(gpu_));
  std::swap(forms_[0], forms_[1]);
}

void Recording::forget() {
  for (Form& form : forms_) form.executable.reset();
}

}  // namespace reel::cuda
