#include "reel/optim/schedule.h"

#include <cmath>
#include <numbers>
#include <string_view>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/rounding.h"

namespace reel::optim {
namespace {

template <class Number>
void require_at_least(std::string_view caller, std::string_view name, Number value, int least) {
  if (!std::isfinite(value) || value < least) {
    fail("{}: {} is {}, but must be finite and at least {}", caller, name, value, least);
  }
}

// Goes from 0 to 1 in `steps` steps, and then stays at 1.
Tensor progress(const Tensor& step, double steps) { return steps > 0 ? clip(step / steps, 0, 1) : ones_like(step); }

Tensor along_line(double from, double to, const Tensor& share) { return from * (1 - share) + to * share; }

Tensor along_cosine(double from, double to, const Tensor& share) {
  return along_line(to, from, (1 + cos(std::numbers::pi * share)) / 2);
}

}  // namespace

Schedule::Schedule() : factor_([](const Tensor& step) { return ones_like(step); }) {}

Schedule::Schedule(std::function<Tensor(const Tensor&)> factor) : factor_(std::move(factor)) {
  if (!factor_) fail("Schedule: the function is empty");
}

Tensor Schedule::operator()(const Tensor& step) const {
  const Tensor factor = factor_(step.astype(DType::f64));
  if (factor.ndim() != 0) fail("Schedule: the factor is {}, but must be 0-d", factor.spec());
  return factor.astype(DType::f64).to(step.device());
}

double Schedule::operator()(int64_t step) const {
  require_at_least("Schedule", "the step", step, 0);
  const Interceptor::Bypass bypass;  // The result is read on the host, even inside a traced function.
  return (*this)(tensor(step, DType::f64, Device::cpu())).item<double>();
}

Schedule warmup(int64_t steps, Schedule then, std::optional<double> start_factor) {
  require_at_least("warmup", "steps", steps, 0);
  const double start = start_factor.value_or(1 / (static_cast<double>(steps) + 1));
  require_at_least("warmup", "start_factor", start, 0);
  return Schedule([steps, start, then = std::move(then)](const Tensor& step) {
    return along_line(start, 1, progress(step, steps)) * then(maximum(step - steps, 0));
  });
}

Schedule cosine_decay(int64_t steps, double final_factor) {
  require_at_least("cosine_decay", "steps", steps, 1);
  require_at_least("cosine_decay", "final_factor", final_factor, 0);
  return Schedule([=](const Tensor& step) { return along_cosine(1, final_factor, progress(step, steps)); });
}

Schedule linear_decay(int64_t steps, double final_factor) {
  require_at_least("linear_decay", "steps", steps, 1);
  require_at_least("linear_decay", "final_factor", final_factor, 0);
  return Schedule([=](const Tensor& step) { return along_line(1, final_factor, progress(step, steps)); });
}

Schedule exponential_decay(double gamma) {
  require_at_least("exponential_decay", "gamma", gamma, 0);
  return Schedule([=](const Tensor& step) { return pow(gamma, step); });
}

Schedule step_decay(int64_t step_size, double gamma) {
  require_at_least("step_decay", "step_size", step_size, 1);
  require_at_least("step_decay", "gamma", gamma, 0);
  return Schedule([=](const Tensor& step) { return pow(gamma, floor(step / step_size)); });
}

Schedule multi_step_decay(std::vector<int64_t> milestones, double gamma) {
  for (const int64_t milestone : milestones) require_at_least("multi_step_decay", "a milestone", milestone, 0);
  require_at_least("multi_step_decay", "gamma", gamma, 0);
  return Schedule([gamma, milestones = std::move(milestones)](const Tensor& step) {
    Tensor factor = ones_like(step);
    for (const int64_t milestone : milestones) factor = where(step >= milestone, factor * gamma, factor);
    return factor;
  });
}

Schedule inverse_sqrt_decay(int64_t timescale) {
  require_at_least("inverse_sqrt_decay", "timescale", timescale, 1);
  return Schedule([=](const Tensor& step) { return rsqrt(1 + step / timescale); });
}

Schedule one_cycle(int64_t steps, const OneCycleOptions& options) {
  require_at_least("one_cycle", "steps", steps, 1);
  require_at_least("one_cycle", "div_factor", options.div_factor, 1);
  require_at_least("one_cycle", "final_div_factor", options.final_div_factor, 1);
  require_at_least("one_cycle", "pct_start", options.pct_start, 0);
  if (options.pct_start > 1) fail("one_cycle: pct_start is {}, but must be at most 1", options.pct_start);
  const double peak = options.pct_start * static_cast<double>(steps) - 1, last = static_cast<double>(steps) - 1;
  const double start = 1 / options.div_factor, end = start / options.final_div_factor;
  return Schedule([=](const Tensor& step) {
    return where(step <= peak, along_cosine(start, 1, progress(step, peak)),
                 along_cosine(1, end, progress(step - peak, last - peak)));
  });
}

}  // namespace reel::optim
