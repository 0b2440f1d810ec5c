#include "reel/prob/mcmc/metric.h"

#include <cmath>
#include <numeric>

#include "reel/ops/creation.h"
#include "reel/ops/linalg.h"

namespace reel::prob::mcmc {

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

// The estimate is shrunk towards a thousandth of the last one's diagonal, and not of the identity, which would put a
// floor under small scales.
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
