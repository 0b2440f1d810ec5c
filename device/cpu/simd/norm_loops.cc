#include "reel/device/cpu/simd/norm_loops.h"

#include <algorithm>
#include <array>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/norm_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

using Narrow = hn::ScalableTag<float>;
using Wide = hn::ScalableTag<double>;
constexpr Narrow narrow;
constexpr Wide wide;

// How many terms are added in a register, before their sum is added to a total in f64.
constexpr int64_t block = 8;

template <class D, bool Backward>
struct Sums {
  HWY_INLINE void add(hn::Vec<D> distance, const auto& load_gradient) {
    distances += distance;
    squares = hn::MulAdd(distance, distance, squares);
    if constexpr (Backward) {
      const auto gradient = load_gradient();
      gradients += gradient;
      products = hn::MulAdd(gradient, distance, products);
    }
  }

  // Calls `body(sum, total)` for each sum that is in use.
  HWY_INLINE void for_each(auto& totals, const auto& body) const {
    body(distances, totals.distances);
    body(squares, totals.squares);
    if constexpr (Backward) {
      body(gradients, totals.gradients);
      body(products, totals.products);
    }
  }

  HWY_INLINE static Sums none() { return {hn::Zero(D()), hn::Zero(D()), hn::Zero(D()), hn::Zero(D())}; }

  hn::Vec<D> distances, squares, gradients, products;
};

HWY_INLINE hn::Vec<Wide> widened(hn::Vec<Wide> v) { return v; }
HWY_INLINE hn::Vec<Wide> widened(hn::Vec<Narrow> v) {
  return hn::PromoteLowerTo(wide, v) + hn::PromoteUpperTo(wide, v);
}

template <bool Whole>
HWY_INLINE void add_widened(Lanes<Wide, Whole> lanes, hn::Vec<Wide> terms, double* totals) {
  lanes.store(lanes.load(totals) + terms, totals);
}

template <bool Whole>
HWY_INLINE void add_widened(Lanes<Narrow, Whole> lanes, hn::Vec<Narrow> terms, double* totals) {
  const size_t half = hn::Lanes(wide), count = Whole ? 2 * half : lanes.count;
  const Lanes<Wide, Whole> lower{lanes.start, std::min(count, half)};
  lower.store(lower.load(totals) + hn::PromoteLowerTo(wide, terms), totals);
  if (count <= half) return;
  const Lanes<Wide, Whole> upper{lanes.start + static_cast<int64_t>(half), count - half};
  upper.store(upper.load(totals) + hn::PromoteUpperTo(wide, terms), totals);
}

// With `Weighted`, each gradient is multiplied by its column's weight.
template <class D, bool Backward, bool Weighted = false>
HWY_INLINE Moments<double> moments_of(const float* x, const float* grad, const float* weight, int64_t count,
                                      float pivot) {
  auto totals = Sums<Wide, Backward>::none();
  constexpr int64_t width = hn::MaxLanes(D()), run = block * width;
  for (int64_t first = 0; first < count; first += run) {
    auto sums = Sums<D, Backward>::none();
    const auto add = [&](auto lanes) HWY_ATTR {
      sums.add(lanes.load(x, pivot) - hn::Set(D(), pivot),
               [&]() HWY_ATTR { return Weighted ? lanes.load(grad) * lanes.load(weight) : lanes.load(grad); });
    };
    if (first + run <= count) {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < block; ++i) add(Lanes<D, true>{first + i * width});
    } else {
      for_each_vector(D(), first, count, add);
    }
    sums.for_each(totals, [](auto sum, auto& total) HWY_ATTR { total += widened(sum); });
  }
  Moments<double> moments{};
  totals.for_each(moments, [](auto total, double& moment) HWY_ATTR { moment = hn::ReduceSum(wide, total); });
  return moments;
}

HWY_FLATTEN Moments<double> row_moments(const NormRows& row, float pivot) {
  if (!row.grad) return moments_of<Wide, false>(row.x, nullptr, nullptr, row.columns, pivot);
  return row.sums_in_f32 ? moments_of<Narrow, true>(row.x, row.grad, nullptr, row.columns, pivot)
                         : moments_of<Wide, true>(row.x, row.grad, nullptr, row.columns, pivot);
}

template <class D, bool Backward>
HWY_INLINE void add_column_moments(NormRows m, const float* pivots, Moments<double*> totals) {
  // Reading down the columns of a block misleads the hardware prefetcher. So short rows prefetch a later block, and
  // long rows prefetch their own next columns.
  const int64_t ahead = m.columns <= 256 ? std::max<int64_t>(block * m.columns, 1024) : 64;
  for (int64_t first = 0; first < m.rows; first += block) {
    const int64_t end = std::min(first + block, m.rows) * m.columns;
    for_each_vector(D(), 0, m.columns, [&](auto lanes) HWY_ATTR {
      const auto pivot = lanes.load(pivots);
      auto sums = Sums<D, Backward>::none();
      for (int64_t at = first * m.columns; at < end; at += m.columns) {
        hwy::Prefetch(m.x + at + lanes.start + ahead);
        if constexpr (Backward) hwy::Prefetch(m.grad + at + lanes.start + ahead);
        sums.add(lanes.load(m.x + at) - pivot, [&]() HWY_ATTR { return lanes.load(m.grad + at); });
      }
      sums.for_each(totals, [&](auto sum, double* total) HWY_ATTR { add_widened(lanes, sum, total); });
    });
  }
}

HWY_FLATTEN void column_moments(const NormRows& rows, const float* pivots, Moments<double*> sums) {
  if (!rows.grad) return add_column_moments<Wide, false>(rows, pivots, sums);
  rows.sums_in_f32 ? add_column_moments<Narrow, true>(rows, pivots, sums)
                   : add_column_moments<Wide, true>(rows, pivots, sums);
}

// A coefficient is one number for the row, or has one for each column.
HWY_INLINE hn::Vec<Narrow> coefficient(auto /*lanes*/, float number) { return hn::Set(narrow, number); }
HWY_INLINE hn::Vec<Narrow> coefficient(auto lanes, const float* numbers) { return lanes.load(numbers); }

HWY_INLINE hn::Vec<Narrow> line_at(auto lanes, const auto& line, const float* x) {
  return hn::MulAdd(lanes.load(x) - coefficient(lanes, line.centre), coefficient(lanes, line.slope),
                    coefficient(lanes, line.offset));
}

template <bool Backward>
HWY_INLINE void apply_line(const NormRows m, const auto line) {
  for (int64_t at = 0; at < m.rows * m.columns; at += m.columns) {
    for_each_vector(narrow, 0, m.columns, [&](auto lanes) HWY_ATTR {
      const auto value = line_at(lanes, line, m.x + at);
      lanes.store(Backward ? (lanes.load(m.grad + at) - value) * coefficient(lanes, line.factor) : value,
                  m.result + at);
    });
  }
}

template <class T>
HWY_FLATTEN void apply(const NormRows& rows, NormLine<T> line) {
  rows.grad ? apply_line<true>(rows, line) : apply_line<false>(rows, line);
}

// All the statistics of a block come first, so that their square roots overlap.
HWY_FLATTEN void layer_norm(const NormRows& rows, double eps, const float* weight, const float* bias, float* mean,
                            float* variance) {
  const NormRows m = rows;
  const double share = 1 / static_cast<double>(m.columns);
  std::array<NormLine<float>, block> lines;
  // Longer rows are taken one at a time, so that they stay in the L1 cache.
  const int64_t height = m.columns <= 1024 ? block : 1;
  for (int64_t first = 0; first < m.rows; first += height) {
    const int64_t end = std::min(first + height, m.rows);
    for (int64_t row = first; row < end; ++row) {
      const float *x = m.x + row * m.columns, pivot = pivot_from(*x);
      const GroupStatistics group(moments_of<Wide, false>(x, nullptr, nullptr, m.columns, pivot), pivot, share, eps);
      lines[row - first] = group.line(group.scale, 0);
      mean[row] = group.mean;
      variance[row] = static_cast<float>(group.variance);
    }
    for (int64_t row = first; row < end; ++row) {
      for_each_vector(narrow, 0, m.columns, [&, line = lines[row - first]](auto lanes) HWY_ATTR {
        const auto z = line_at(lanes, line, m.x + row * m.columns);
        lanes.store(hn::MulAdd(z, lanes.load(weight), lanes.load(bias)), m.result + row * m.columns);
      });
    }
  }
}

HWY_FLATTEN void layer_norm_backward(const NormRows& rows, double eps, const float* weight, const float* mean,
                                     const float* variance, double* of_weight, double* of_bias) {
  const NormRows m = rows;
  const double share = 1 / static_cast<double>(m.columns);
  struct Row {
    NormLine<float> standardize;
    float mean_gradient, mean_along_values;
  };
  std::array<Row, block> found;
  const int64_t height = m.columns <= 256 ? block : block / 2;  // Keeps the rows in the L1 cache.
  for (int64_t first = 0; first < m.rows; first += height) {
    const int64_t count = std::min(height, m.rows - first);
    for (int64_t i = 0, at = first * m.columns; i < count; ++i, at += m.columns) {
      const float pivot = pivot_from(mean[first + i]);
      const Moments<double> sums = squares_fit(variance[first + i], eps)
                                       ? moments_of<Narrow, true, true>(m.x + at, m.grad + at, weight, m.columns, pivot)
                                       : moments_of<Wide, true, true>(m.x + at, m.grad + at, weight, m.columns, pivot);
      const GroupStatistics group(sums, pivot, share, eps);
      found[i] = {group.line(group.scale, 0), static_cast<float>(sums.gradients * share),
                  static_cast<float>(group.along_values * share)};
    }
    for_each_vector(narrow, 0, m.columns, [&](auto lanes) HWY_ATTR {
      const auto weights = lanes.load(weight);
      auto plain = hn::Zero(narrow), along_values = hn::Zero(narrow);
      for (int64_t i = 0, at = first * m.columns; i < count; ++i, at += m.columns) {
        const Row& row = found[i];
        const auto z = line_at(lanes, row.standardize, m.x + at), gradient = lanes.load(m.grad + at);
        const auto line = hn::MulAdd(z, hn::Set(narrow, row.mean_along_values), hn::Set(narrow, row.mean_gradient));
        lanes.store(hn::MulSub(gradient, weights, line) * hn::Set(narrow, row.standardize.slope), m.result + at);
        plain += gradient;
        along_values = hn::MulAdd(gradient, z, along_values);
      }
      add_widened(lanes, along_values, of_weight);
      add_widened(lanes, plain, of_bias);
    });
  }
}

}  // namespace

NormLoops find_norm_loops() {
  return {row_moments, apply<float>, column_moments, apply<const float*>, layer_norm, layer_norm_backward};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_norm_loops);
NormLoops norm_loops() { return HWY_DYNAMIC_DISPATCH(find_norm_loops)(); }

}  // namespace reel::cpu
#endif
