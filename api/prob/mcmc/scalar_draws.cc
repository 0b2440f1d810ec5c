#include "reel/prob/mcmc/scalar_draws.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <numbers>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/device/cpu/parallel.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/special_functions.h"
#include "reel/ops/view.h"

namespace reel::prob::mcmc {
namespace {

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

// The error of the variance, which is a mean, and then the delta method.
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
  // A draw costs many times what a copy does.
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
