#include "reel/device/cpu/simd/small_matrix_loops.h"

#include <algorithm>
#include <cmath>

#include "reel/device/cpu/simd/element_types.h"

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/small_matrix_loops.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// A row of the result is a vector or a few. If the depth is known, the rows of `b` stay in registers.
template <class D, int Depth>
HWY_FLATTEN void multiply(const SmallProducts& given) {
  using T = hn::TFromD<D>;
  const SmallProducts p = given;
  const int64_t depth = Depth > 0 ? Depth : p.depth;
  const auto *a = static_cast<const T*>(p.a.first), *b = static_cast<const T*>(p.b.first);
  auto* c = static_cast<T*>(p.c.first);
  for (int64_t left = p.count; left > 0; --left, a += p.a.step, b += p.b.step, c += p.c.step) {
    for (const T* ahead : {a + 16 * p.a.step, b + 16 * p.b.step}) __builtin_prefetch(ahead);
    for_each_vector(D(), 0, p.columns, [&](auto lanes) HWY_ATTR {
      hn::Vec<D> rows[Depth > 0 ? Depth : small_side];
      HWY_UNROLL(4)
      for (int64_t k = 0; k < depth; ++k) rows[k] = lanes.load(b + k * p.b.strides.row);
      for (int64_t i = 0; i < p.rows; ++i) {
        auto sum = hn::Zero(D());
        HWY_UNROLL(4)
        for (int64_t k = 0; k < depth; ++k) {
          sum = hn::MulAdd(hn::Set(D(), a[i * p.a.strides.row + k * p.a.strides.column]), rows[k], sum);
        }
        lanes.store(sum, c + i * p.c.strides.row);
      }
    });
  }
}

template <class D>
SmallProductLoop for_depth(int64_t depth) {
  return depth == 2 ? multiply<D, 2> : depth == 3 ? multiply<D, 3> : depth == 4 ? multiply<D, 4> : multiply<D, 0>;
}

using Doubles = hn::ScalableTag<double>;
using Vector = hn::Vec<Doubles>;
constexpr Doubles d;
constexpr int64_t lanes = hn::MaxLanes(d), tile = 16;

// One matrix in each lane.
struct Bundle {
  HWY_INLINE Vector at(int64_t i, int64_t j) const {
    return hn::Load(d, first + (i * strides.row + j * strides.column) * tile);
  }
  HWY_INLINE void set(int64_t i, int64_t j, Vector value) const {
    hn::Store(value, d, first + (i * strides.row + j * strides.column) * tile);
  }

  double* first;
  MatrixStrides strides;
};

// A tile of matrices, turned so that their equal positions are neighbours.
class Turned {
 public:
  explicit Turned(int64_t size) : size_(size) { std::fill_n(elements_, size * tile, 1.0); }

  void load(const void* first, int64_t step, int64_t count) {
    move_(first, {1, step}, elements_, {tile, 1}, size_, count);
  }
  void store(void* first, int64_t count) const { move_(elements_, {1, tile}, first, {size_, 1}, count, size_); }
  Bundle from(int64_t lane, MatrixStrides strides) { return {elements_ + lane, strides}; }

 private:
  HWY_ALIGN double elements_[small_side * small_side * tile];
  int64_t size_;
  MoveLoop move_ = move_loop(DType::f64);
};

// Calls `body(first, count)` for each tile.
HWY_INLINE void for_each_tile(int64_t count, const auto& body) {
  for (int64_t first = 0; first < count; first += tile) body(first, std::min(tile, count - first));
}

// Each step is taken for the whole tile, so that the square roots and the divisions overlap.
HWY_INLINE void for_each_bundle(Turned& turned, MatrixStrides strides, const auto& body) {
  for (int64_t lane = 0; lane < tile; lane += lanes) body(turned.from(lane, strides), lane);
}

HWY_FLATTEN int64_t cholesky(const SmallSystems& s) {
  const int64_t n = s.n;
  Turned turned(n * n);
  int64_t failed = s.count;
  for_each_tile(s.count, [&](int64_t first, int64_t count) HWY_ATTR {
    turned.load(s.a.from(first).first, s.a.step, count);
    for (int64_t j = 0; j < n; ++j) {
      for_each_bundle(turned, s.a.strides, [&](Bundle a, int64_t lane) HWY_ATTR {
        const auto rest = [&](int64_t i) HWY_ATTR {
          Vector value = a.at(i, j);
          for (int64_t k = 0; k < j; ++k) value = hn::NegMulAdd(a.at(i, k), a.at(j, k), value);
          return value;
        };
        const Vector square = rest(j), pivot = hn::Sqrt(square), inverse = hn::Set(d, 1) / pivot;
        const intptr_t bad = hn::FindFirstTrue(d, hn::Not(hn::And(square > hn::Zero(d), hn::IsFinite(square))));
        if (bad >= 0 && lane + bad < count) failed = std::min(failed, first + lane + bad);
        a.set(j, j, pivot);
        for (int64_t i = j + 1; i < n; ++i) {
          a.set(i, j, rest(i) * inverse);
          a.set(j, i, hn::Zero(d));
        }
      });
    }
    turned.store(s.x.from(first).first, count);
  });
  return failed;
}

HWY_INLINE Vector as_bits(int64_t row) { return hn::BitCast(d, hn::Set(hn::RebindToSigned<Doubles>(), row)); }

// Brings the largest element of column `j` to the diagonal, by one exchange of rows as in LAPACK, and eliminates below
// it.
HWY_INLINE void eliminate(Bundle a, Bundle order, double* parities, int64_t n, int64_t j) {
  Vector largest = hn::Abs(a.at(j, j)), chosen = hn::Zero(d);
  for (int64_t i = j + 1; i < n; ++i) {
    const auto is_larger = hn::Abs(a.at(i, j)) > largest;
    largest = hn::IfThenElse(is_larger, hn::Abs(a.at(i, j)), largest);
    chosen = hn::IfThenElse(is_larger, hn::Set(d, static_cast<double>(i)), chosen);
  }
  hn::Store(hn::IfThenElse(chosen > hn::Zero(d), hn::Neg(hn::Load(d, parities)), hn::Load(d, parities)), d, parities);
  for (int64_t i = j + 1; i < n; ++i) {
    const auto swaps = chosen == hn::Set(d, static_cast<double>(i));
    const auto exchange = [&](Bundle matrix, int64_t k) HWY_ATTR {
      const Vector upper = matrix.at(j, k), lower = matrix.at(i, k);
      matrix.set(j, k, hn::IfThenElse(swaps, lower, upper));
      matrix.set(i, k, hn::IfThenElse(swaps, upper, lower));
    };
    exchange(order, 0);
    for (int64_t k = 0; k < n; ++k) exchange(a, k);
  }
  const Vector pivot = hn::IfThenElse(largest == hn::Zero(d), hn::Set(d, 1), a.at(j, j));
  for (int64_t i = j + 1; i < n; ++i) {
    const Vector factor = a.at(i, j) / pivot;
    a.set(i, j, factor);
    for (int64_t k = j + 1; k < n; ++k) a.set(i, k, hn::NegMulAdd(factor, a.at(j, k), a.at(i, k)));
  }
}

HWY_FLATTEN void lu(const SmallSystems& s, int64_t* orders, double* parities) {
  const int64_t n = s.n;
  Turned turned(n * n), order(n);
  HWY_ALIGN double signs[tile];
  for_each_tile(s.count, [&](int64_t first, int64_t count) HWY_ATTR {
    turned.load(s.a.from(first).first, s.a.step, count);
    std::fill_n(signs, tile, 1.0);
    for_each_bundle(turned, {1, 0}, [&](Bundle a, int64_t lane) HWY_ATTR {
      Vector zeros = hn::Zero(d);  // Stays zero unless an element is infinite or NaN.
      for (int64_t i = 0; i < n * n; ++i) zeros = hn::Or(zeros, a.at(i, 0) * hn::Zero(d));
      for (int64_t i = 0; !hn::AllFalse(d, hn::IsNaN(zeros)) && i < n * n; ++i) {
        a.set(i, 0, hn::IfThenElse(hn::IsNaN(zeros), zeros, a.at(i, 0)));
      }
      for (int64_t i = 0; i < n; ++i) order.from(lane, {1, 0}).set(i, 0, as_bits(i));
    });
    for (int64_t j = 0; j + 1 < n; ++j) {
      for_each_bundle(turned, s.a.strides, [&](Bundle a, int64_t lane) HWY_ATTR {
        eliminate(a, order.from(lane, {1, 0}), signs + lane, n, j);
      });
    }
    turned.store(s.x.from(first).first, count);
    order.store(orders + first * n, count);
    std::copy_n(signs, count, parities + first);
  });
}

HWY_INLINE void substitute(Turned& a, Turned& x, const SmallSystems& s, bool upper, bool unit_diagonal) {
  for (int64_t step = 0; step < s.n; ++step) {
    const int64_t i = upper ? s.n - 1 - step : step, begin = upper ? i + 1 : 0;
    for_each_bundle(a, s.a.strides, [&](Bundle matrix, int64_t lane) HWY_ATTR {
      const Bundle known = x.from(lane, s.b.strides);
      for (int64_t j = 0; j < s.columns; ++j) {
        Vector value = known.at(i, j);
        for (int64_t k = begin; k < begin + step; ++k) value = hn::NegMulAdd(matrix.at(i, k), known.at(k, j), value);
        known.set(i, j, unit_diagonal ? value : value / matrix.at(i, i));
      }
    });
  }
}

HWY_FLATTEN void solve_triangular(const SmallSystems& s, bool upper, bool unit_diagonal) {
  Turned a(s.n * s.n), x(s.n * s.columns);
  for_each_tile(s.count, [&](int64_t first, int64_t count) HWY_ATTR {
    a.load(s.a.from(first).first, s.a.step, count);
    x.load(s.b.from(first).first, s.b.step, count);
    substitute(a, x, s, upper, unit_diagonal);
    x.store(s.x.from(first).first, count);
  });
}

HWY_FLATTEN void lu_solve(const SmallSystems& s, const int64_t* orders) {
  const hn::RebindToSigned<Doubles> integers;
  Turned a(s.n * s.n), b(s.n * s.columns), x(s.n * s.columns), order(s.n);
  for_each_tile(s.count, [&](int64_t first, int64_t count) HWY_ATTR {
    a.load(s.a.from(first).first, s.a.step, count);
    b.load(s.b.from(first).first, s.b.step, count);
    order.load(orders + first * s.n, s.n, count);
    for_each_bundle(b, s.b.strides, [&](Bundle given, int64_t lane) HWY_ATTR {
      for (int64_t i = 0; i < s.n; ++i) {
        const auto row = hn::BitCast(integers, order.from(lane, {1, 0}).at(i, 0));
        for (int64_t j = 0; j < s.columns; ++j) {
          Vector value = given.at(0, j);
          for (int64_t k = 1; k < s.n; ++k) {
            value = hn::IfThenElse(hn::RebindMask(d, row == hn::Set(integers, k)), given.at(k, j), value);
          }
          x.from(lane, s.b.strides).set(i, j, value);
        }
      }
    });
    substitute(a, x, s, false, true);
    substitute(a, x, s, true, false);
    x.store(s.x.from(first).first, count);
  });
}

}  // namespace

SmallProductLoop find_small_product_loop(DType dtype, int64_t columns, int64_t depth) {
  return with_float_type(dtype, [=]<class T>(T) {
    return columns <= 4 ? for_depth<hn::CappedTag<T, 4>>(depth) : for_depth<hn::CappedTag<T, 8>>(depth);
  });
}

SmallLinalgLoops find_small_linalg_loops() { return {cholesky, lu, solve_triangular, lu_solve}; }

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_small_product_loop);
SmallProductLoop small_product_loop(DType dtype, int64_t columns, int64_t depth) {
  return HWY_DYNAMIC_DISPATCH(find_small_product_loop)(dtype, columns, depth);
}

HWY_EXPORT(find_small_linalg_loops);
SmallLinalgLoops small_linalg_loops() { return HWY_DYNAMIC_DISPATCH(find_small_linalg_loops)(); }

}  // namespace reel::cpu
#endif
