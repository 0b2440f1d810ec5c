#include "reel/device/cpu/linalg/blocked.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "reel/core/allocator.h"
#include "reel/device/cpu/backend.h"
#include "reel/device/cpu/linalg/openblas.h"
#include "reel/device/cpu/linalg/tasks.h"
#include "reel/device/cpu/simd/triangular_loop.h"

namespace reel::cpu {
namespace {

constexpr int64_t leaf = 48;    // The side of the triangles that are solved whole.
constexpr int64_t panel = 192;  // The columns of a task.

// A part of a column-major matrix, or of its transpose.
template <class T>
struct Part {
  static Part whole(const T* data, int64_t rows, int64_t columns) {
    return {Matrix<T>::over(data, rows).transposed(), rows, columns};
  }

  Part part(int64_t top, int64_t bottom, int64_t left, int64_t right) const {
    return {matrix.from(top, left), bottom - top, right - left, is_transposed};
  }
  Part some_rows(int64_t begin, int64_t end) const { return part(begin, end, 0, columns); }
  Part some_columns(int64_t begin, int64_t end) const { return part(0, rows, begin, end); }
  Part square(int64_t begin, int64_t end) const { return part(begin, end, begin, end); }
  Part transposed() const { return {matrix.transposed(), columns, rows, !is_transposed}; }

  T& at(int64_t i, int64_t j) const { return *matrix.at(i, j); }
  T* data() const { return matrix.first; }
  int stride() const { return narrow(is_transposed ? matrix.strides.row : matrix.strides.column); }

  Matrix<T> matrix;
  int64_t rows, columns;
  bool is_transposed = false;
};

template <class T>
Storage scratch_for(int64_t count) {
  return backend().allocator().allocate(count * sizeof(T));
}

// c -= a * b, on the calling thread.
template <class T>
void subtract_product(Part<T> c, Part<T> a, Part<T> b) {
  if (c.rows == 0 || c.columns == 0 || a.columns == 0) return;
  Product<T> product{c.rows, c.columns, a.columns, a.matrix, b.matrix, c.matrix, c.matrix, -1};
  if (!c.is_transposed) product = product.transposed();
  const MatmulLoop<T> loop = matmul_loop<T>();
  loop.run(product, static_cast<T*>(scratch_for<T>(loop.scratch_size(product)).data()));
}

// Calls `task(begin, end)` for each panel from `first` to `last`, on all threads.
void for_each_panel(int64_t first, int64_t last, const auto& task) {
  run_tasks(parts_of(last - first, panel), 1,
            [&](int64_t i) { task(first + i * panel, std::min(first + (i + 1) * panel, last)); });
}

int64_t half_of(int64_t side) { return parts_of(side, 2 * leaf) * leaf; }

// Copies a few right sides at a time into rows in the cache. An upper triangle is a lower one, read backwards.
template <class T>
void divide_by_leaf(Part<T> a, bool upper, bool unit_diagonal, Part<T> b) {
  constexpr int64_t width = sides_together<T>;
  alignas(64) T tile[leaf * width];
  const int64_t n = a.rows, corner = upper ? n - 1 : 0, step = upper ? -1 : 1;
  std::fill_n(tile, b.columns < width ? n * width : 0, T{0});
  const Matrix<T> lower{&a.at(corner, corner), {step * a.matrix.strides.row, step * a.matrix.strides.column}};
  const MoveLoop move = move_loop(dtype_of<T>());
  for (int64_t j = 0; j < b.columns; j += width) {
    const int64_t columns = std::min(width, b.columns - j);
    move(&b.at(0, j), b.matrix.strides, tile, {width, 1}, n, columns);
    triangular_loop<T>()(lower, n, unit_diagonal, {tile + corner * width, {step * width, 1}}, columns);
    b.is_transposed ? move(tile, {width, 1}, &b.at(0, j), b.matrix.strides, n, columns)
                    : move(tile, {1, width}, &b.at(0, j), b.matrix.transposed().strides, columns, n);
  }
}

// Overwrites `b` with a⁻¹ b, on the calling thread. Either may be a transpose.
template <class T>
void divide(Part<T> a, bool upper, bool unit_diagonal, Part<T> b) {
  const int64_t n = a.rows, half = half_of(n);
  if (n <= leaf) return divide_by_leaf(a, upper, unit_diagonal, b);
  const auto [first, first_end, second, second_end] =
      upper ? std::array{half, n, 0L, half} : std::array{0L, half, half, n};
  divide(a.square(first, first_end), upper, unit_diagonal, b.some_rows(first, first_end));
  subtract_product(b.some_rows(second, second_end), a.part(second, second_end, first, first_end),
                   b.some_rows(first, first_end));
  divide(a.square(second, second_end), upper, unit_diagonal, b.some_rows(second, second_end));
}

template <class T>
void divide_on_all_threads(Part<T> a, bool upper, bool unit_diagonal, Part<T> b) {
  for_each_panel(0, b.columns,
                 [&](int64_t begin, int64_t end) { divide(a, upper, unit_diagonal, b.some_columns(begin, end)); });
}

// c -= a * aᵀ in the lower triangle, and a little beyond it.
template <class T>
void subtract_square(Part<T> c, Part<T> a) {
  const int64_t n = c.rows, half = half_of(n);
  if (n <= leaf) return subtract_product(c, a, a.transposed());
  subtract_square(c.square(0, half), a.some_rows(0, half));
  subtract_product(c.part(half, n, 0, half), a.some_rows(half, n), a.some_rows(0, half).transposed());
  subtract_square(c.square(half, n), a.some_rows(half, n));
}

template <class T>
bool factorize(Part<T> a) {
  const int64_t n = a.rows, half = half_of(n);
  if (n <= 2 * leaf) return OpenBlas<T>()->potrf(by_columns, 'L', narrow(n), a.data(), a.stride()) == 0;
  if (!factorize(a.square(0, half))) return false;
  const Part<T> below = a.part(half, n, 0, half), rest = a.square(half, n);
  divide_on_all_threads(a.square(0, half), false, false, below.transposed());
  for_each_panel(0, rest.rows, [&](int64_t begin, int64_t end) {
    const Part<T> own = below.some_rows(begin, end);
    subtract_square(rest.square(begin, end), own);
    subtract_product(rest.part(end, rest.rows, begin, end), below.some_rows(end, rest.rows), own.transposed());
  });
  return factorize(rest);
}

// Copies the lower triangle, times `factor` apart from the diagonal, to both triangles.
template <class T>
void mirror(Part<T> a, T factor) {
  for (int64_t left = 0; left < a.rows; left += 16) {
    for (int64_t i = left; i < a.rows; ++i) {
      for (int64_t j = left; j < std::min(left + 16, i); ++j) a.at(j, i) = a.at(i, j) *= factor;
    }
  }
}

// Turns the gradient `g` of a factor `d` into twice the symmetric gradient of d dᵀ. That is d⁻ᵀ P d⁻¹, where P is the
// lower triangle of dᵀ g, mirrored.
template <class T>
void pull_back_whole(Part<T> d, Part<T> g) {
  const int64_t n = d.rows;
  std::vector<T> both(2 * n * n);
  const Part<T> factor = Part<T>::whole(both.data(), n, n), negated = Part<T>::whole(&both[n * n], n, n);
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < n; ++i) {
      factor.at(i, j) = i < j ? 0 : d.at(i, j);
      negated.at(i, j) = i < j ? 0 : -g.at(i, j);
      g.at(i, j) = 0;
    }
  }
  subtract_product(g, factor.transposed(), negated);
  mirror(g, T{1});
  for (const Part<T>& side : {g, g.transposed()}) divide(d.transposed(), true, false, side);
}

template <class T>
Part<T> identity_in(T* data, int64_t rows, int64_t columns) {
  std::fill_n(data, rows * columns, T{0});
  for (int64_t i = 0; i < columns; ++i) data[i * (rows + 1)] = 1;
  return Part<T>::whole(data, rows, columns);
}

// The QR decomposition of a tall matrix, as R and blocks of Householder reflections.
template <class T>
struct Reflections {
  Reflections(const T* a, int64_t m, int64_t n)
      : width(std::min<int64_t>(n, n < 512 ? 32 : 64)),
        memory(scratch_for<T>((m + width) * n)),
        factors(Part<T>::whole(static_cast<T*>(memory.data()), m, n)),
        triangles(Part<T>::whole(factors.data() + m * n, width, n)) {
    std::copy_n(a, m * n, factors.data());
    std::vector<T> work(width * width);
    for (int64_t j = 0; j < n; j += width) {
      const int count = narrow(std::min(width, n - j));
      OpenBlas<T>()->geqrt(by_columns, narrow(m - j), count, count, &factors.at(j, j), factors.stride(),
                           &triangles.at(0, j), triangles.stride(), work.data());
      apply(j, 'T', factors, j + count);
    }
  }

  // Applies the block that starts at column `j` to the columns of `target` from `first` on.
  void apply(int64_t j, char transpose, Part<T> target, int64_t first) const {
    const int count = narrow(std::min(width, factors.columns - j));
    for_each_panel(first, target.columns, [&](int64_t begin, int64_t end) {
      const Storage work = scratch_for<T>(width * panel);
      OpenBlas<T>()->gemqrt(by_columns, 'L', transpose, narrow(factors.rows - j), narrow(end - begin), count, count,
                            &factors.at(j, j), factors.stride(), &triangles.at(0, j), triangles.stride(),
                            &target.at(j, begin), target.stride(), static_cast<T*>(work.data()));
    });
  }

  int64_t width;
  Storage memory;
  Part<T> factors, triangles;
};

}  // namespace

template <class T>
void Blocked<T>::solve_triangular(const T* a, int64_t n, bool upper, bool unit_diagonal, T* b, int64_t columns,
                                  bool by_rows) {
  divide_on_all_threads(Part<T>::whole(a, n, n), upper, unit_diagonal,
                        by_rows ? Part<T>::whole(b, columns, n).transposed() : Part<T>::whole(b, n, columns));
}

template <class T>
bool Blocked<T>::cholesky(T* a, int64_t n) {
  const bool succeeded = factorize(Part<T>::whole(a, n, n));
  for (int64_t j = 0; j < n; ++j) std::fill_n(a + j * n, j, T{0});
  return succeeded;
}

// It undoes a blocked factorization step by step, for twice that one's work (Murray, "Differentiation of the Cholesky
// decomposition", 2016). Until the end, `g` holds the gradients of the lower triangle's elements.
template <class T>
void Blocked<T>::cholesky_backward(const T* lower, int64_t n, T* gradient) {
  const Part<T> l = Part<T>::whole(lower, n, n), g = Part<T>::whole(gradient, n, n);
  for (int64_t k = n, j = 0; k > 0; k = j) {
    j = std::max<int64_t>(k - 2 * leaf, 0);
    const Part<T> below = g.part(k, n, j, k), diagonal = g.square(j, k);
    divide_on_all_threads(l.square(j, k).transposed(), true, false, below.transposed());
    subtract_product(diagonal, below.transposed(), l.part(k, n, j, k));
    pull_back_whole(l.square(j, k), diagonal);
    for_each_panel(0, j, [&](int64_t begin, int64_t end) {
      subtract_product(g.part(k, n, begin, end), below, l.part(j, k, begin, end));
      subtract_product(g.part(j, k, begin, end), g.part(j, n, j, k).transposed(), l.part(j, n, begin, end));
    });
  }
  mirror(g, T{0.5});
  for (int64_t i = 0; i < n; ++i) g.at(i, i) /= 2;
}

template <class T>
double Blocked<T>::lu(T* data, int64_t n, int64_t* order) {
  const Part<T> a = Part<T>::whole(data, n, n);
  std::vector<int> swaps(n);  // Counted from 1.
  const auto exchange_rows = [&](Part<T> columns, int64_t begin, int64_t end) {
    OpenBlas<T>()->laswp(by_columns, narrow(columns.columns), columns.data(), a.stride(), narrow(begin + 1),
                         narrow(end), swaps.data(), 1);
  };
  const int64_t width = n < 2 * panel ? n : n < 8 * panel ? panel / 2 : panel;
  for (int64_t j = 0; j < n; j += width) {
    const int64_t k = std::min(j + width, n);
    OpenBlas<T>()->getrf(by_columns, narrow(n - j), narrow(k - j), &a.at(j, j), a.stride(), &swaps[j]);
    for (int64_t i = j; i < k; ++i) swaps[i] += narrow(j);
    for_each_panel(k, n, [&](int64_t begin, int64_t end) {
      exchange_rows(a.some_columns(begin, end), j, k);
      divide(a.square(j, k), false, true, a.part(j, k, begin, end));
      subtract_product(a.part(k, n, begin, end), a.part(k, n, j, k), a.part(j, k, begin, end));
    });
  }
  run_tasks(parts_of(n, width) - 1, 1,
            [&](int64_t i) { exchange_rows(a.some_columns(i * width, (i + 1) * width), (i + 1) * width, n); });

  std::iota(order, order + n, 0);
  double parity = 1;
  for (int64_t row = 0; row < n; ++row) {
    if (swaps[row] == row + 1) continue;
    std::swap(order[row], order[swaps[row] - 1]);
    parity = -parity;
  }
  return parity;
}

// Q is the blocks of reflections applied to the identity, from the last to the first.
template <class T>
void Blocked<T>::qr(const T* a, int64_t m, int64_t n, T* q_data, int64_t q_columns, T* r) {
  const Reflections<T> reflections(a, m, n);
  for (int64_t j = 0; j < n; ++j) {
    std::fill_n(std::copy_n(&reflections.factors.at(0, j), j + 1, r + j * n), n - 1 - j, T{0});
  }
  const Part<T> q = identity_in(q_data, m, q_columns);
  for (int64_t j = (n - 1) / reflections.width * reflections.width; j >= 0; j -= reflections.width) {
    reflections.apply(j, 'N', q, j);
  }
}

// The product of the Frobenius norms of R and its inverse is at least the condition number.
template <class T>
bool Blocked<T>::least_squares(const T* a, int64_t m, int64_t n, T* b, int64_t columns, double rtol) {
  const Reflections<T> reflections(a, m, n);
  const Part<T> r = reflections.factors.square(0, n);
  const Storage memory = scratch_for<T>(n * n);
  const Part<T> inverse = identity_in(static_cast<T*>(memory.data()), n, n);
  for_each_panel(0, n, [&](int64_t begin, int64_t end) {
    divide(r.square(0, end), true, false, inverse.part(0, end, begin, end));
  });
  const auto squared_norm = [&](Part<T> upper) {
    double sum = 0;
    for (int64_t j = 0; j < n; ++j)
      sum = std::transform_reduce(&upper.at(0, j), &upper.at(j, j) + 1, &upper.at(0, j), sum);
    return std::isnormal(sum) ? sum : NAN;
  };
  if (!(squared_norm(r) * squared_norm(inverse) * rtol * rtol < 0.25)) return false;
  const Part<T> sides = Part<T>::whole(b, m, columns);
  for (int64_t j = 0; j < n; j += reflections.width) reflections.apply(j, 'T', sides, 0);
  divide_on_all_threads(r, true, false, sides.some_rows(0, n));
  return true;
}

// If P A = L U, the cofactors are det(A) Pᵀ (U⁻¹ L⁻¹)ᵀ. That is accurate even if A is nearly singular (Stewart, "On the
// adjugate matrix", 1998).
template <class T>
bool Blocked<T>::cofactors(const T* factors, int64_t n, const int64_t* order, double determinant, T* result) {
  if (!std::isnormal(determinant)) return false;
  const Storage memory = scratch_for<T>(n * n);
  const Part<T> lu = Part<T>::whole(factors, n, n),
                inverse = identity_in(static_cast<T*>(memory.data()), n, n).transposed();
  for_each_panel(0, n, [&](int64_t begin, int64_t end) {
    divide(lu.square(begin, n), false, true, inverse.part(begin, n, begin, end));
    divide(lu, true, false, inverse.some_columns(begin, end));
  });
  bool in_range = true;
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = 0; i < n; ++i) {
      in_range &= std::isfinite(inverse.at(j, i));
      result[j * n + order[i]] = static_cast<T>(determinant * inverse.at(j, i));
    }
  }
  return in_range;
}

template struct Blocked<float>;
template struct Blocked<double>;

}  // namespace reel::cpu
