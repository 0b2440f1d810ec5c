#include "reel/prob/mcmc/mixing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>
#include <span>

namespace reel::prob::mcmc {
namespace {

using Complex = std::complex<double>;

// The discrete Fourier transform of a power of two of values. `roots` are the first half of the roots of unity.
void transform(std::vector<Complex>& x, const std::vector<Complex>& roots) {
  const size_t size = x.size();
  for (size_t i = 1, reversed = 0; i < size; ++i) {
    reversed ^= size - (size >> (std::countr_zero(i) + 1));
    if (i < reversed) std::swap(x[i], x[reversed]);
  }
  for (size_t half = 1, stride = size / 2; half < size; half *= 2, stride /= 2) {
    for (size_t start = 0; start < size; start += 2 * half) {
      for (size_t i = 0; i < half; ++i) {
        const Complex even = x[start + i], odd = x[start + half + i] * roots[i * stride];
        x[start + i] = even + odd;
        x[start + half + i] = even - odd;
      }
    }
  }
}

class Covariances {
 public:
  explicit Covariances(Series series) : series_(std::move(series)) {
    const auto length = static_cast<double>(series_.length), chains = static_cast<double>(series_.chains());
    std::vector<double> means;
    for (size_t i = 0; i < series_.chains(); ++i) {
      // Counting from the first value leaves a constant chain with no variance at all.
      const std::span<double> values = chain(i);
      const double first = values[0];
      for (double& value : values) value -= first;
      const double rest = std::reduce(values.begin(), values.end()) / length;
      for (double& value : values) value -= rest;
      means.push_back(first + rest);
    }
    const double mean = std::reduce(means.begin(), means.end()) / chains;
    pooled_ = at_lag(0);
    within_ = pooled_ * length / (length - 1);
    for (const double each : means) pooled_ += (each - mean) * (each - mean) / (chains - 1);
  }

  double scale_reduction() const { return std::sqrt(pooled_ / within_); }
  double autocorrelation(size_t lag) { return lag == 0 ? 1 : 1 - (within_ - at_lag(lag)) / pooled_; }

 private:
  std::span<double> chain(size_t i) { return std::span(series_.values).subspan(i * series_.length, series_.length); }

  // Chains that mix well need only a few lags, which cost less than a transform.
  double at_lag(size_t lag) {
    constexpr size_t direct_lags = 64;
    if (lag >= direct_lags) {
      if (all_lags_.empty()) compute_all_lags();
      return all_lags_[lag].real() / static_cast<double>(all_lags_.size() * series_.values.size());
    }
    double total = 0;
    for (size_t i = 0; i < series_.chains(); ++i) {
      const std::span<double> values = chain(i);
      total += std::transform_reduce(values.data() + lag, values.data() + values.size(), values.data(), 0.0);
    }
    return total / static_cast<double>(series_.values.size());
  }

  // Two chains go through one transform, as its real and imaginary parts: the real part of that autocovariance is the
  // sum of theirs.
  void compute_all_lags() {
    const size_t size = std::bit_ceil(2 * series_.length);
    std::vector<Complex> roots, pair;
    for (size_t i = 0; i < size / 2; ++i) {
      roots.push_back(std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(size)));
    }
    all_lags_.resize(size);
    for (size_t i = 0; i < series_.chains(); i += 2) {
      pair.assign(size, 0);
      for (size_t j = 0; j < series_.length; ++j)
        pair[j] = {chain(i)[j], i + 1 < series_.chains() ? chain(i + 1)[j] : 0};
      transform(pair, roots);
      for (size_t j = 0; j < size; ++j) all_lags_[j] += (pair[j] * std::conj(pair[j])).real();
    }
    transform(all_lags_, roots);
  }

  Series series_;  // Less each chain's mean.
  double within_, pooled_;
  std::vector<Complex> all_lags_;
};

}  // namespace

double scale_reduction(Series series) { return Covariances(std::move(series)).scale_reduction(); }

double effective_size(Series series) {
  const auto count = static_cast<double>(series.values.size());
  if (std::ranges::adjacent_find(series.values, std::not_equal_to()) == series.values.end()) return count;
  const size_t length = series.length;
  Covariances covariances(std::move(series));

  // Lags count in pairs, for as long as a pair's sum is positive. Of the pair that ends this, the first still counts.
  double time = -1;
  double ceiling = INFINITY;
  for (size_t lag = 0;; lag += 2) {
    const double even = covariances.autocorrelation(lag), pair = even + covariances.autocorrelation(lag + 1);
    if (pair <= 0 || lag + 4 >= length) {
      time += pair >= 0 ? even : std::max(even, 0.0);
      break;
    }
    ceiling = std::min(ceiling, pair);
    time += 2 * ceiling;
  }
  return count / std::max(time, 1 / std::log10(count));
}

}  // namespace reel::prob::mcmc
