#include "reel/device/cpu/simd/norm_loops.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <tuple>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/norm_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class T>
using Own = hn::ScalableTag<T>;
using Narrow = hn::ScalableTag<float>;
using Wide = hn::ScalableTag<double>;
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
template <class D, bool Backward, bool Weighted = false, class T>
HWY_INLINE Moments<double> moments_of(const T* x, const T* grad, const T* weight, int64_t count, T pivot) {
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

template <class T>
HWY_FLATTEN Moments<double> row_moments(const NormRows<T>& row, T pivot) {
  if (!row.grad) return moments_of<Wide, false, false, T>(row.x, nullptr, nullptr, row.columns, pivot);
  return row.sums_in_f32 ? moments_of<Own<T>, true, false, T>(row.x, row.grad, nullptr, row.columns, pivot)
                         : moments_of<Wide, true, false, T>(row.x, row.grad, nullptr, row.columns, pivot);
}

template <class D, bool Backward, class T>
HWY_INLINE void add_column_moments(NormRows<T> m, const T* pivots, Moments<double*> totals) {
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

template <class T>
HWY_FLATTEN void column_moments(const NormRows<T>& rows, const T* pivots, Moments<double*> sums) {
  if (!rows.grad) return add_column_moments<Wide, false>(rows, pivots, sums);
  rows.sums_in_f32 ? add_column_moments<Own<T>, true>(rows, pivots, sums)
                   : add_column_moments<Wide, true>(rows, pivots, sums);
}

// A coefficient is one number for the row, or has one for each column.
template <std::floating_point T>
HWY_INLINE hn::Vec<Own<T>> coefficient(auto /*lanes*/, T number) {
  return hn::Set(Own<T>(), number);
}
template <class T>
HWY_INLINE hn::Vec<Own<T>> coefficient(auto lanes, const T* numbers) {
  return lanes.load(numbers);
}

template <class T>
HWY_INLINE hn::Vec<Own<T>> line_at(auto lanes, const auto& line, const T* x) {
  return hn::MulAdd(lanes.load(x) - coefficient(lanes, line.centre), coefficient(lanes, line.slope),
                    coefficient(lanes, line.offset));
}

template <bool Backward, class T>
HWY_INLINE void apply_line(const NormRows<T> m, const auto line) {
  for (int64_t at = 0; at < m.rows * m.columns; at += m.columns) {
    for_each_vector(Own<T>(), 0, m.columns, [&](auto lanes) HWY_ATTR {
      const auto value = line_at(lanes, line, m.x + at);
      lanes.store(Backward ? (lanes.load(m.grad + at) - value) * coefficient(lanes, line.factor) : value,
                  m.result + at);
    });
  }
}

template <class T, class Coefficient>
HWY_FLATTEN void apply(const NormRows<T>& rows, NormLine<Coefficient> line) {
  rows.grad ? apply_line<true>(rows, line) : apply_line<false>(rows, line);
}

// All the statistics of a block come first, so that their square roots overlap.
template <class T>
HWY_FLATTEN void layer_norm(const NormRows<T>& rows, double eps, const T* weight, const T* bias, T* mean, T* variance) {
  const NormRows<T> m = rows;
  const double share = 1 / static_cast<double>(m.columns);
  std::array<NormLine<T>, block> lines;
  // Longer rows are taken one at a time, so that they stay in the L1 cache.
  const int64_t height = m.columns <= 1024 ? block : 1;
  for (int64_t first = 0; first < m.rows; first += height) {
    const int64_t end = std::min(first + height, m.rows);
    for (int64_t row = first; row < end; ++row) {
      const T* x = m.x + row * m.columns;
      const auto around = [&](T pivot) HWY_ATTR {
        return GroupStatistics<T>(moments_of<Wide, false, false, T>(x, nullptr, nullptr, m.columns, pivot), pivot,
                                  share, eps);
      };
      GroupStatistics<T> group = around(pivot_from(*x));
      if constexpr (std::is_same_v<T, double>) group = around(pivot_from(group.mean));
      lines[row - first] = group.line(group.scale, 0);
      mean[row] = group.mean;
      variance[row] = static_cast<T>(group.variance);
    }
    for (int64_t row = first; row < end; ++row) {
      for_each_vector(Own<T>(), 0, m.columns, [&, line = lines[row - first]](auto lanes) HWY_ATTR {
        const auto z = line_at(lanes, line, m.x + row * m.columns);
        lanes.store(hn::MulAdd(z, lanes.load(weight), lanes.load(bias)), m.result + row * m.columns);
      });
    }
  }
}

template <class T>
HWY_FLATTEN void layer_norm_backward(const NormRows<T>& rows, double eps, const T* weight, const T* mean,
                                     const T* variance, double* of_weight, double* of_bias) {
  const NormRows<T> m = rows;
  const double share = 1 / static_cast<double>(m.columns);
  struct Row {
    NormLine<T> standardize;
    T mean_gradient, mean_along_values;
  };
  std::array<Row, block> found;
  const int64_t height = m.columns <= 256 ? block : block / 2;  // Keeps the rows in the L1 cache.
  for (int64_t first = 0; first < m.rows; first += height) {
    const int64_t count = std::min(height, m.rows - first);
    for (int64_t i = 0, at = first * m.columns; i < count; ++i, at += m.columns) {
      const T pivot = pivot_from(mean[first + i]);
      const Moments<double> sums = squares_fit(variance[first + i], eps)
                                       ? moments_of<Own<T>, true, true>(m.x + at, m.grad + at, weight, m.columns, pivot)
                                       : moments_of<Wide, true, true>(m.x + at, m.grad + at, weight, m.columns, pivot);
      const GroupStatistics<T> group(sums, pivot, share, eps);
      found[i] = {group.line(group.scale, 0), static_cast<T>(sums.gradients * share),
                  static_cast<T>(group.along_values * share)};
    }
    for_each_vector(Own<T>(), 0, m.columns, [&](auto lanes) HWY_ATTR {
      const auto weights = lanes.load(weight);
      auto plain = hn::Zero(Own<T>()), along_values = hn::Zero(Own<T>());
      for (int64_t i = 0, at = first * m.columns; i < count; ++i, at += m.columns) {
        const Row& row = found[i];
        const auto z = line_at(lanes, row.standardize, m.x + at), gradient = lanes.load(m.grad + at);
        const auto line = hn::MulAdd(z, hn::Set(Own<T>(), row.mean_along_values), hn::Set(Own<T>(), row.mean_gradient));
        lanes.store(hn::MulSub(gradient, weights, line) * hn::Set(Own<T>(), row.standardize.slope), m.result + at);
        plain += gradient;
        along_values = hn::MulAdd(gradient, z, along_values);
      }
      add_widened(lanes, along_values, of_weight);
      add_widened(lanes, plain, of_bias);
    });
  }
}

template <class T>
NormLoops<T> loops_in() {
  return {row_moments<T>, apply<T, T>, column_moments<T>, apply<T, const T*>, layer_norm<T>, layer_norm_backward<T>};
}

}  // namespace

std::tuple<NormLoops<float>, NormLoops<double>> find_norm_loops() { return {loops_in<float>(), loops_in<double>()}; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_norm_loops);

template <class T>
NormLoops<T> norm_loops() {
  return std::get<NormLoops<T>>(HWY_DYNAMIC_DISPATCH(find_norm_loops)());
}
template NormLoops<float> norm_loops();
template NormLoops<double> norm_loops();

}  // namespace reel::cpu
#endif
