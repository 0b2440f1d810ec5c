#include "reel/prob/mcmc/adaptation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reel/ops/creation.h"
#include "reel/ops/linalg.h"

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

Metric::Metric(int64_t size, bool dense)
    : size_(size), dense_(dense), inverse_mass_(dense ? size * size : size), mean_(size), deviation_(size) {
  squares_ = inverse_mass_;
  for (size_t i = 0; i < size_; ++i) inverse_mass_[diagonal(i)] = 1;
  root_ = inverse_mass_;
}

// For standard normal z, the velocity is root z, and the momentum solves rootᵀ p = z.
void Metric::draw_momentum(const Particle& particle, Generator& generator) const {
  const Row momentum = particle.momentum, velocity = particle.velocity;
  double total = 0;
  for (double& z : momentum) {
    z = generator.normal();
    total += z * z;
  }
  particle.twice_kinetic_energy = total;

  if (!dense_) {
    for (size_t i = 0; i < size_; ++i) {
      velocity[i] = momentum[i] * root_[i];
      momentum[i] /= root_[i];
    }
    return;
  }
  for (size_t i = 0; i < size_; ++i) {
    velocity[i] = std::transform_reduce(&root_[i * size_], &root_[i * size_ + i] + 1, momentum.begin(), 0.0);
  }
  for (size_t i = size_; i-- > 0;) {
    const double solved = momentum[i] /= root_[diagonal(i)];
#pragma omp simd
    for (size_t j = 0; j < i; ++j) momentum[j] -= root_[i * size_ + j] * solved;
  }
}

void Metric::observe(ConstRow position) {
  ++count_;
  for (size_t i = 0; i < size_; ++i) {
    deviation_[i] = position[i] - mean_[i];
    mean_[i] += deviation_[i] / count_;
    const double remaining = position[i] - mean_[i];
    if (dense_) {
#pragma omp simd
      for (size_t j = 0; j <= i; ++j) squares_[i * size_ + j] += remaining * deviation_[j];
    } else {
      squares_[i] += remaining * deviation_[i];
    }
  }
}

// The estimate is shrunk towards a thousandth of the previous estimate's diagonal. Shrinking towards the identity would
// put a floor under small scales.
void Metric::update() {
  const double trust = count_ / (count_ + 5);
  for (double& sum : squares_) sum *= trust / (count_ - 1);
  for (size_t i = 0; i < size_; ++i) squares_[diagonal(i)] += (1 - trust) * 1e-3 * inverse_mass_[diagonal(i)];
  std::swap(inverse_mass_, squares_);
  if (dense_) {
    for (size_t i = 0; i < size_; ++i) {
      for (size_t j = 0; j < i; ++j) inverse_mass_[j * size_ + i] = inverse_mass_[i * size_ + j];
    }
    const auto size = static_cast<int64_t>(size_);
    root_ = linalg::cholesky(from_vector(inverse_mass_, {size, size}, Device::cpu())).to_vector<double>();
  } else {
    std::ranges::transform(inverse_mass_, root_.begin(), [](double variance) { return std::sqrt(variance); });
  }
  count_ = 0;
  std::ranges::fill(mean_, 0);
  std::ranges::fill(squares_, 0);
}

}  // namespace reel::prob::mcmc
