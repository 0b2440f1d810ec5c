#include "reel/device/cpu/simd/triangular_loop.h"

#include <cmath>
#include <tuple>

#include "reel/device/cpu/simd/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/simd/triangular_loop.cc"
#include <hwy/foreach_target.h>

#include "reel/device/cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// Finds some rows of one panel of the solution, from the rows before them.
template <int Rows, class T>
HWY_INLINE void solve_rows(Matrix<T> a, int64_t first, bool unit_diagonal, Matrix<T> b) {
  Vector<T> rows[Rows][panel_vectors];
  for_each_place<Rows, panel_vectors>([&](int i, int j)
                                          HWY_ATTR { rows[i][j] = hn::Load(d<T>, b.at(first + i) + j * lanes<T>); });
  for (int64_t k = 0; k < first; ++k) {
    for_each_place<Rows, panel_vectors>([&](int i, int j) HWY_ATTR {
      rows[i][j] =
          hn::NegMulAdd(hn::Set(d<T>, *a.at(first + i, k)), hn::Load(d<T>, b.at(k) + j * lanes<T>), rows[i][j]);
    });
  }
  HWY_UNROLL(4)
  for (int k = 0; k < Rows; ++k) {
    const T pivot = unit_diagonal ? 1 : *a.at(first + k, first + k), inverse = 1 / pivot;
    if (HWY_LIKELY(std::isnormal(inverse))) {
      for_each_place<1, panel_vectors>([&](int, int j) HWY_ATTR { rows[k][j] *= hn::Set(d<T>, inverse); });
    } else {
      for_each_place<1, panel_vectors>([&](int, int j) HWY_ATTR { rows[k][j] /= hn::Set(d<T>, pivot); });
    }
    for_each_place<Rows, panel_vectors>([&](int i, int j) HWY_ATTR {
      if (i > k) rows[i][j] = hn::NegMulAdd(hn::Set(d<T>, *a.at(first + i, first + k)), rows[k][j], rows[i][j]);
    });
  }
  for_each_place<Rows, panel_vectors>([&](int i, int j)
                                          HWY_ATTR { hn::Store(rows[i][j], d<T>, b.at(first + i) + j * lanes<T>); });
}

template <class T>
HWY_FLATTEN void solve(Matrix<T> a, int64_t n, bool unit_diagonal, Matrix<T> b, int64_t columns) {
  for (int64_t column = 0; column < columns; column += panel<T>) {
    int64_t row = 0;
    for (; row + 4 <= n; row += 4) solve_rows<4>(a, row, unit_diagonal, b.from(0, column));
    for (; row < n; ++row) solve_rows<1>(a, row, unit_diagonal, b.from(0, column));
  }
}

}  // namespace

std::tuple<TriangularLoop<float>, TriangularLoop<double>> find_triangular_loop() {
  return {solve<float>, solve<double>};
}

}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(find_triangular_loop);

template <class T>
TriangularLoop<T> triangular_loop() {
  return std::get<TriangularLoop<T>>(HWY_DYNAMIC_DISPATCH(find_triangular_loop)());
}
template TriangularLoop<float> triangular_loop();
template TriangularLoop<double> triangular_loop();

}  // namespace reel::cpu
#endif
