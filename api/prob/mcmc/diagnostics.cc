#include "reel/prob/mcmc/diagnostics.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <complex>
#include <exception>
#include <numbers>
#include <numeric>
#include <span>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/device/cpu/parallel.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/special_functions.h"
#include "reel/ops/view.h"
#include "reel/prob/mcmc/scalar_draws.h"

namespace reel::prob::mcmc {
namespace {

using Complex = std::complex<double>;

// The discrete Fourier transform. The size is a power of two, and `roots` are the first half of the roots of unity.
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
      // Subtracting the first value gives a constant chain a variance of exactly 0.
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

  // Two chains go through one transform, as its real and imaginary parts. The real part of the resulting autocovariance
  // is the sum of the two chains' autocovariances.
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

  Series series_;  // With each chain's mean subtracted.
  double within_, pooled_;
  std::vector<Complex> all_lags_;
};

// Gelman and Rubin's R-hat.
double scale_reduction(Series series) { return Covariances(std::move(series)).scale_reduction(); }

// The effective sample size. Geyer's initial monotone sequence truncates and smooths the autocorrelations.
double effective_size(Series series) {
  const auto count = static_cast<double>(series.values.size());
  if (std::ranges::adjacent_find(series.values, std::not_equal_to()) == series.values.end()) return count;
  const size_t length = series.length;
  Covariances covariances(std::move(series));

  // Lags are added in pairs, for as long as a pair's sum is positive. The first lag of the final pair still counts.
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

double square(double x) { return x * x; }

template <class F>
double mean_of(const std::vector<double>& values, F f) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), f) / static_cast<double>(values.size());
}

}  // namespace

ScalarDraws::ScalarDraws(std::vector<double> values, size_t chains, std::span<const double> scores)
    : values_(std::move(values)),
      length_(values_.size() / chains),
      scores_(scores),
      usable_(length_ >= 4 && std::ranges::all_of(values_, [](double x) { return std::isfinite(x); })) {
  if (!usable_) return;
  const auto is_constant = [](std::span<const double> half) {
    return std::ranges::adjacent_find(half, std::not_equal_to()) == half.end();
  };
  for (size_t chain = 0; chain < chains; ++chain) {
    const std::span<const double> draws = std::span(values_).subspan(chain * length_, length_);
    if (is_constant(draws.first(length_ / 2)) || is_constant(draws.last(length_ / 2))) {
      stuck_chains_.push_back(static_cast<int64_t>(chain));
    }
  }
  usable_ = stuck_chains_.empty();
}

// A chain of odd length loses its middle draw.
template <class F>
Series ScalarDraws::halves(F f) const {
  Series series{.length = length_ / 2};
  series.values.reserve(values_.size());
  for (size_t chain = 0; chain < values_.size(); chain += length_) {
    for (const size_t start : {chain, chain + length_ - series.length}) {
      for (size_t i = 0; i < series.length; ++i) series.values.push_back(f(values_[start + i]));
    }
  }
  return series;
}

const std::vector<ScalarDraws::Ranked>& ScalarDraws::ranking() {
  if (ranking_.empty()) {
    for (const double value : halves(std::identity()).values) ranking_.push_back({value, ranking_.size()});
    std::ranges::sort(ranking_, {}, &Ranked::value);
  }
  return ranking_;
}

// Equal values share the mean of their ranks.
Series ScalarDraws::normal_scores(const std::vector<Ranked>& ascending) const {
  Series series{std::vector<double>(ascending.size()), length_ / 2};
  for (size_t first = 0, last = 0; first < ascending.size(); first = ++last) {
    while (last + 1 < ascending.size() && ascending[last + 1].value == ascending[first].value) ++last;
    for (size_t i = first; i <= last; ++i) series.values[ascending[i].position] = scores_[first + last];
  }
  return series;
}

double ScalarDraws::mean() const { return mean_of(values_, std::identity()); }

double ScalarDraws::sd() const {
  const auto count = static_cast<double>(values_.size());
  return std::sqrt(mean_of(values_, [centre = mean()](double x) { return square(x - centre); }) * count / (count - 1));
}

double ScalarDraws::quantile(double probability) {
  if (sorted_.empty() && usable_ && length_ % 2 == 0) {
    for (const Ranked& each : ranking()) sorted_.push_back(each.value);
  } else if (sorted_.empty()) {
    if (std::ranges::any_of(values_, [](double x) { return std::isnan(x); })) return NAN;
    sorted_ = values_;
    std::ranges::sort(sorted_);
  }
  const double place = probability * static_cast<double>(sorted_.size() - 1);
  const double below = sorted_[static_cast<size_t>(place)], above = sorted_[static_cast<size_t>(std::ceil(place))];
  return below == above ? below : std::lerp(below, above, place - std::floor(place));
}

double ScalarDraws::r_hat() {
  if (!usable_) return NAN;
  std::vector<Ranked> folded = ranking();
  const auto middle = folded.begin() + std::ssize(folded) / 2;
  const double median = ((middle - 1)->value + middle->value) / 2;
  for (Ranked& each : folded) each.value = std::abs(each.value - median);
  std::reverse(folded.begin(), middle);
  std::ranges::inplace_merge(folded, middle, {}, &Ranked::value);
  return std::fmax(scale_reduction(normal_scores(ranking())), scale_reduction(normal_scores(folded)));
}

double ScalarDraws::ess_bulk() { return usable_ ? effective_size(normal_scores(ranking())) : NAN; }

double ScalarDraws::ess_tail() {
  const auto at = [&](double probability) {
    return effective_size(halves([bound = quantile(probability)](double x) { return x <= bound; }));
  };
  return usable_ ? std::min(at(0.05), at(0.95)) : NAN;
}

double ScalarDraws::mcse_mean() { return usable_ ? sd() / std::sqrt(effective_size(halves(std::identity()))) : NAN; }

// The variance is a mean, so its error is found as a mean's is. The delta method then gives the deviation's error.
double ScalarDraws::mcse_sd() {
  if (!usable_) return NAN;
  const auto squared = [centre = mean()](double x) { return square(x - centre); };
  const double variance = mean_of(values_, squared);
  const double spread = mean_of(values_, [&](double x) { return square(squared(x) - variance); });
  return variance == 0 ? 0 : std::sqrt(spread / effective_size(halves(squared)) / variance) / 2;
}

DrawTable::DrawTable(std::string_view caller, const Tensor& draws) {
  if (draws.ndim() < 2 || draws.shape()[0] == 0 || draws.shape()[1] == 0) {
    fail(
        "{}: the draws are {}, but need the axes [chains, draws, ...] with at least one of each; give a single chain "
        "an axis by expand_dims(x, 0)",
        caller, draws.spec());
  }
  if (is_placeholder(draws)) fail("{}: the draws have no values inside trace or vmap; call it outside", caller);
  const Interceptor::Bypass bypass;
  const int64_t chains = draws.shape()[0], length = draws.shape()[1];
  shape_ = Shape(draws.shape().begin() + 2, draws.shape().end());
  size_ = draws.size() / (chains * length);
  columns_ = contiguous(transpose(reshape(draws, {chains, length, size_}), {2, 0, 1})).to(Device::cpu());

  // Blom's scores.
  const int64_t count = chains * (length / 2) * 2;
  if (count == 0) return;
  const Tensor ranks = arange(2, 2 * count + 1, 1, DType::f64, Device::cpu()) / 2;
  const Tensor probabilities = (ranks - 0.375) / (static_cast<double>(count) + 0.25);
  scores_ = (std::numbers::sqrt2 * erfinv(2 * probabilities - 1)).to_vector<double>();
}

void DrawTable::for_each(const std::function<void(int64_t, ScalarDraws&)>& visit) const {
  const Interceptor::Bypass bypass;
  const int64_t chains = columns_.shape()[1], count = chains * columns_.shape()[2];
  std::atomic<bool> failed = false;
  std::exception_ptr error;
  // Processing a draw costs many times as much as copying an element.
  cpu::parallel_for(size_, cpu::grain_for(16 * count), [&](int64_t begin, int64_t end) {
    try {
      for (int64_t element = begin; element < end; ++element) {
        ScalarDraws draws(columns_[element].to_vector<double>(), chains, scores_);
        visit(element, draws);
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace reel::prob::mcmc

namespace reel::prob {
namespace {

using mcmc::ScalarDraws;

Tensor of_each_element(std::string_view caller, const Tensor& draws, double (ScalarDraws::*diagnostic)()) {
  const mcmc::DrawTable table(caller, draws);
  std::vector<double> results(table.size());
  table.for_each([&](int64_t element, ScalarDraws& scalar) { results[element] = (scalar.*diagnostic)(); });
  return from_vector(results, table.shape(), draws.device());
}

}  // namespace

Tensor r_hat(const Tensor& draws) { return of_each_element("r_hat", draws, &ScalarDraws::r_hat); }
Tensor ess_bulk(const Tensor& draws) { return of_each_element("ess_bulk", draws, &ScalarDraws::ess_bulk); }
Tensor ess_tail(const Tensor& draws) { return of_each_element("ess_tail", draws, &ScalarDraws::ess_tail); }
Tensor mcse_mean(const Tensor& draws) { return of_each_element("mcse_mean", draws, &ScalarDraws::mcse_mean); }
Tensor mcse_sd(const Tensor& draws) { return of_each_element("mcse_sd", draws, &ScalarDraws::mcse_sd); }

}  // namespace reel::prob
