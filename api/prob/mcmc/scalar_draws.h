// The draws of one scalar parameter at a time, on the host, and their statistics.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::prob::mcmc {

/// At least two chains of at least two finite values each, stored one chain after another.
struct Series {
  std::vector<double> values;
  size_t length;

  size_t chains() const { return values.size() / length; }
};

/// The draws of one scalar. diagnostics.h defines the statistics. The draws are sorted once, when a statistic first
/// needs that.
class ScalarDraws {
 public:
  /// `values` has one chain after another. `scores` has the normal scores of the half chains' ranks 1, 1.5, 2, ...
  ScalarDraws(std::vector<double> values, size_t chains, std::span<const double> scores);

  double mean() const;
  double sd() const;
  double quantile(double probability);

  /// The chains that are constant in one of their halves. If there is any, the statistics below are NaN.
  const std::vector<int64_t>& stuck_chains() const { return stuck_chains_; }

  double r_hat();
  double ess_bulk();
  double ess_tail();
  double mcse_mean();
  double mcse_sd();

 private:
  struct Ranked {
    double value;
    size_t position;
  };

  template <class F>
  Series halves(F f) const;
  const std::vector<Ranked>& ranking();
  Series normal_scores(const std::vector<Ranked>& ascending) const;

  std::vector<double> values_;
  size_t length_;
  std::span<const double> scores_;
  bool usable_;
  std::vector<int64_t> stuck_chains_;
  std::vector<Ranked> ranking_;  // Of the half chains.
  std::vector<double> sorted_;
};

/// A tensor with the axes [chains, draws, ...], split into the draws of each scalar.
class DrawTable {
 public:
  DrawTable(std::string_view caller, const Tensor& draws);

  /// The shape of one draw, and its number of elements.
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }

  /// Visits each element, on several threads.
  void for_each(const std::function<void(int64_t element, ScalarDraws& draws)>& visit) const;

 private:
  Tensor columns_;  // On the CPU: [elements, chains, draws].
  Shape shape_;
  int64_t size_;
  std::vector<double> scores_;
};

}  // namespace reel::prob::mcmc
