#include "reel/prob/mcmc/adaptation.h"

#include <algorithm>
#include <cmath>

namespace reel::prob::mcmc {

StepSizeTuner::StepSizeTuner(double initial, double target_acceptance)
    : target_(target_acceptance), anchor_(std::log(10 * initial)), mean_log_step_(std::log(initial)) {}

double StepSizeTuner::update(double acceptance) {
  constexpr double delay = 10, shrinkage = 0.05, forgetting = 0.75;
  ++count_;
  mean_shortfall_ += (target_ - acceptance - mean_shortfall_) / (count_ + delay);
  const double log_step = anchor_ - mean_shortfall_ * std::sqrt(count_) / shrinkage;
  mean_log_step_ += (log_step - mean_log_step_) * std::pow(count_, -forgetting);
  return std::exp(log_step);
}

double StepSizeTuner::averaged() const { return std::exp(mean_log_step_); }

Windows::Windows(int64_t warmup) {
  if (warmup < 20) return;
  const bool is_short = warmup < 150;
  first_ = is_short ? warmup * 15 / 100 : 75;
  const int64_t last = warmup - (is_short ? warmup / 10 : 50);
  // A window that leaves no room for the next takes all the rest.
  for (int64_t start = first_, length = 25; !is_short && start + 3 * length <= last; length *= 2) {
    ends_.push_back(start += length);
  }
  ends_.push_back(last);
}

bool Windows::include(int64_t transition) const {
  return !ends_.empty() && transition >= first_ && transition < ends_.back();
}

bool Windows::one_ends_with(int64_t transition) const { return std::ranges::binary_search(ends_, transition + 1); }

}  // namespace reel::prob::mcmc
