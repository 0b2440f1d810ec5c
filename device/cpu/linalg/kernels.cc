// The kernels of linear algebra. The threads share out a batch, or else the blocks of its one matrix. Small matrices
// are computed in f64, on Eigen. Large ones are computed in their own dtype.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "reel/core/fail.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/linalg/blocked.h"
#include "reel/device/cpu/linalg/decompositions.h"
#include "reel/device/cpu/linalg/factors.h"
#include "reel/device/cpu/linalg/lapack.h"
#include "reel/device/cpu/linalg/tasks.h"
#include "reel/device/cpu/simd/element_types.h"

namespace reel::cpu {
namespace {

using dense::Dense;
using linalg::Caller;
using linalg::TriangularAttrs;

template <class T>
constexpr bool is_wide = std::is_same_v<T, double>;

// Returns `f(T{})` for the type in which the first input's matrices are computed.
Kernel with_precision(const KernelRequest& request, const auto& f) {
  const TensorSpec& a = request.inputs[0];
  return with_float_type(std::min(a.shape[-2], a.shape[-1]) >= 48 ? a.dtype : DType::f64, f);
}

// Requests the type T, with matrices in column-major order.
template <class T>
void lay_out_dense(TensorSpec& spec, bool is_matrix = true) {
  if (is_floating(spec.dtype)) spec.dtype = dtype_of<T>();
  is_matrix ? linalg::lay_out_by_columns(spec) : spec.lay_out_row_major();
}

// Calls `task(i)` for each i below `count`. Each call takes about `operations` arithmetic operations. Returns the first
// i for which the task returned false, or `count`.
int64_t first_failure(const Op& op, int64_t count, int64_t operations, const std::function<bool(int64_t)>& task) try {
  constexpr int64_t overhead = 256;  // The fixed cost of a task, in elements copied.
  std::atomic<int64_t> first = count;
  run_tasks(count, grain_for(operations / 4 + overhead), [&](int64_t i) {
    if (task(i)) return;
    int64_t seen = first;
    while (i < seen && !first.compare_exchange_weak(seen, i)) continue;
  });
  return first;
} catch (const std::bad_alloc&) {
  throw OutOfMemory(message("{}: there is not enough memory for its workspace", op.name));
}

// Overwrites one right-hand side with its solution. `a` is row-major if `by_rows`, and otherwise column-major.
void substitute(const auto* a, int64_t n, bool by_rows, TriangularAttrs attrs, double* x) {
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = attrs.upper ? n - 1 - step : step;
    const auto* line = a + i * n;
    const bool ends_at_diagonal = by_rows != static_cast<bool>(attrs.upper);
    const int64_t begin = ends_at_diagonal ? 0 : i + 1, end = ends_at_diagonal ? i : n;
    double known = 0;
    if (by_rows) {
#pragma omp simd reduction(+ : known)
      for (int64_t j = begin; j < end; ++j) known += line[j] * x[j];
    }
    const double found = x[i] = (x[i] - known) / (attrs.unit_diagonal ? 1 : line[i]);
    if (by_rows) continue;
#pragma omp simd
    for (int64_t j = begin; j < end; ++j) x[j] -= line[j] * found;
  }
}

// The matrices have the type A, and the right-hand sides have the type T. `solve(a, x)` overwrites one system's.
template <class A, class T>
Kernel for_each_system(KernelRequest& request, int64_t columns, bool by_rows, const auto& solve) {
  for (TensorSpec* spec : {&request.inputs[1], &request.outputs[0]}) lay_out_dense<T>(*spec, !by_rows);
  auto run = [=, attrs = request.attrs.as<TriangularAttrs>(), a = request.inputs[0],
              b = request.inputs[1]](const Buffers& buffers) {
    const int64_t n = a.shape[-1];
    if (!attrs.unit_diagonal) refuse_singular(buffers.input<A>(0), a.size() / (n * n), n, attrs.caller);
    first_failure(prim::solve_triangular, b.size() / (n * columns), n * n * columns, [&](int64_t system) {
      const Dense<T> x{buffers.output<T>(0) + system * columns * n, n, columns};
      std::copy_n(buffers.input<T>(1) + system * columns * n, n * columns, x.data);
      solve(buffers.input<A>(0) + matrix_offset(a, b.shape, system), x);
      return true;
    });
  };
  return {.run = std::move(run), .implementation = "substitution"};
}

Kernel prepare_solve_triangular(KernelRequest& request) {
  TensorSpec& a = request.inputs[0];
  const auto attrs = request.attrs.as<TriangularAttrs>();
  const int64_t n = a.shape[-1];
  // If there is a single matrix, all the right-hand sides form one wide matrix.
  const int64_t columns = a.size() == n * n ? request.inputs[1].size() / n : request.inputs[1].shape[-1];
  // Solving for a few right-hand sides takes less time than converting or transposing the matrix would.
  if (columns <= 4) {
    const bool by_rows = a.strides[-1] == 1;
    by_rows ? a.lay_out_row_major() : linalg::lay_out_by_columns(a);
    return with_float_type(a.dtype, [&]<class A>(A) {
      return for_each_system<A, double>(request, columns, false, [=](const A* matrix, dense::Output x) {
        for (int64_t j = 0; j < x.columns; ++j) substitute(matrix, n, by_rows, attrs, x.data + j * n);
      });
    });
  }
  const TensorSpec& b = request.inputs[1];
  const bool by_rows = b.strides[-2] != 1 && b.shape[-1] >= 32;
  return with_precision(request, [&]<class T>(T) {
    lay_out_dense<T>(a);
    return for_each_system<T, T>(request, by_rows ? b.shape[-1] : columns, by_rows, [=](const T* matrix, Dense<T> x) {
      Blocked<T>::solve_triangular(matrix, n, attrs.upper, attrs.unit_diagonal, x.data, x.columns, by_rows);
    });
  });
}

// One matrix of the batch, and the parts of the kernel's other buffers that belong to it.
template <class T>
struct Item {
  template <class Element = T>
  Element* at(size_t i) const {
    return buffers.output<Element>(i) + index * (outputs[i].size() / count);
  }

  // Null if there is no such output.
  Dense<T> result(size_t i) const {
    return i < outputs.size() ? Dense<T>{at(i), outputs[i].shape[-2], outputs[i].shape[-1]} : Dense<T>{};
  }

  // An output, after the matrix has been copied there.
  Dense<T> copied_to(size_t i) const {
    std::copy_n(a.data, a.rows * a.columns, at(i));
    return result(i);
  }

  // An integer output is a permutation of the rows, and has to stay a valid permutation.
  void fill_with_nan() const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int64_t size = outputs[i].size() / count;
      if (is_floating(outputs[i].dtype)) {
        std::fill_n(at(i), size, NAN);
      } else {
        std::iota(at<int64_t>(i), at<int64_t>(i) + size, 0);
      }
    }
  }

  Dense<const T> a;
  const Buffers& buffers;
  const Specs& outputs;
  int64_t index, count;
};

// The part of a matrix that has to be finite.
enum class Finite : uint8_t { all, lower_triangle, nothing };

template <class T>
bool is_finite(Dense<const T> a, Finite part) {
  T zeros = 0;
  for (int64_t j = 0; part != Finite::nothing && j < a.columns; ++j) {
    const T* column = a.data + j * a.rows;
#pragma omp simd reduction(+ : zeros) simdlen(8)
    for (int64_t i = part == Finite::all ? 0 : j; i < a.rows; ++i) zeros += column[i] * 0;
  }
  return zeros == 0;
}

template <class T>
Kernel for_each_matrix(KernelRequest& request, Finite part, Caller caller,
                       std::function<bool(const Item<T>&)> decompose) {
  const TensorSpec& input = request.inputs[0];
  for (Specs* specs : {&request.inputs, &request.outputs}) {
    for (TensorSpec& spec : *specs) lay_out_dense<T>(spec, spec.ndim() == input.ndim());
  }
  const int64_t m = input.shape[-2], n = input.shape[-1], count = input.size() / (m * n);
  auto run = [=, decompose = std::move(decompose), op = &request.op,
              outputs = request.outputs](const Buffers& buffers) {
    const int64_t failed = first_failure(*op, count, m * n * n, [&](int64_t i) {
      const Item<T> item{{buffers.input<T>(0) + i * m * n, m, n}, buffers, outputs, i, count};
      if (is_finite(item.a, part) && decompose(item)) return true;
      item.fill_with_nan();
      return false;
    });
    if (failed < count && caller != Caller::none) throw linalg::BadMatrix(refusal(caller, failed, count));
  };
  return {.run = std::move(run), .implementation = "LAPACK or Eigen"};
}

// Runs `decompose`, which takes an Item of either type, in the request's precision.
Kernel decomposing(KernelRequest& request, Finite part, Caller caller, const auto& decompose) {
  return with_precision(request, [&]<class T>(T) { return for_each_matrix<T>(request, part, caller, decompose); });
}

template <class T>
bool any_on_diagonal(Dense<T> a, const auto& test) {
  for (int64_t i = 0; i < a.rows; ++i) {
    if (test(a.data[i * (a.rows + 1)])) return true;
  }
  return false;
}

// Returns the determinant of the permutation.
template <class T>
double factorize(Dense<const T> a, T* factors, int64_t* order) {
  const int64_t n = a.rows;
  std::copy_n(a.data, n * n, factors);
  if constexpr (is_wide<T>) {
    if (n < 56) return dense::lu({factors, n, n}, order);
  }
  double parity = Blocked<T>::lu(factors, n, order);
  // OpenBLAS multiplies by a pivot's reciprocal, so it cannot eliminate with a subnormal one.
  if (!any_on_diagonal<T>({factors, n, n}, [](T pivot) { return std::fpclassify(pivot) == FP_SUBNORMAL; }))
    return parity;
  std::vector<double> wide(a.data, a.data + n * n);
  parity = dense::lu({wide.data(), n, n}, order);
  std::ranges::transform(wide, factors, [](double x) { return static_cast<T>(x); });
  return parity;
}

Kernel prepare_lu(KernelRequest& request) {
  const auto attrs = request.attrs.as<linalg::LuAttrs>();
  return decomposing(request, Finite::all, Caller::none, [attrs]<class T>(const Item<T>& item) {
    const double parity = factorize(item.a, item.at(2), item.template at<int64_t>(3));
    const Determinant determinant(item.at(2), item.a.rows, parity, attrs);
    *item.at(0) = static_cast<T>(determinant.value);
    *item.at(1) = static_cast<T>(determinant.sign);
    return true;
  });
}

// An element that is not finite leads to a pivot that is not. The libraries accept such a pivot as positive.
Kernel prepare_cholesky(KernelRequest& request) {
  return decomposing(request, Finite::nothing, Caller::cholesky, []<class T>(const Item<T>& item) {
    const Dense<T> factor = item.copied_to(0);
    const auto is_finite_factor = [&] { return !any_on_diagonal(factor, [](T x) { return !std::isfinite(x); }); };
    if constexpr (is_wide<T>) {
      if (factor.rows < 32) return dense::cholesky(factor) && is_finite_factor();
    }
    return Blocked<T>::cholesky(factor.data, factor.rows) && is_finite_factor();
  });
}

Kernel prepare_cholesky_backward(KernelRequest& request) {
  if (request.inputs[0].shape[-1] < 32) return {};
  Kernel kernel = decomposing(request, Finite::nothing, Caller::none, []<class T>(const Item<T>& item) {
    const int64_t n = item.a.rows;
    Blocked<T>::cholesky_backward(item.buffers.template input<T>(1) + item.index * n * n, n, item.copied_to(0).data);
    return true;
  });
  request.outputs[0].lay_out_row_major();  // It is symmetric.
  return kernel;
}

Kernel prepare_cofactors(KernelRequest& request) {
  return decomposing(request, Finite::all, Caller::none, []<class T>(const Item<T>& item) {
    const int64_t n = item.a.rows;
    std::vector<T> factors(n * n);
    std::vector<int64_t> order(n);
    const double parity = factorize(item.a, factors.data(), order.data());
    const Determinant determinant(factors.data(), n, parity, {.logarithm = false});
    if (n >= 16 && Blocked<T>::cofactors(factors.data(), n, order.data(), determinant.value, item.at(0))) return true;
    std::vector<double> wide(factors.begin(), factors.end()), result(n * n);
    dense::cofactors({wide.data(), n, n}, order.data(), parity, {result.data(), n, n});
    std::ranges::transform(result, item.at(0), [](double x) { return static_cast<T>(x); });
    return true;
  });
}

Kernel prepare_qr(KernelRequest& request) {
  return decomposing(request, Finite::all, Caller::none, []<class T>(const Item<T>& item) {
    const Dense<T> q = item.result(0), r = item.result(1);
    if constexpr (is_wide<T>) {
      if (item.a.columns <= dense::widest_qr && item.a.rows < 128) return dense::qr(item.a, q, r), true;
    }
    Blocked<T>::qr(item.a.data, item.a.rows, item.a.columns, q.data, q.columns, r.data);
    return true;
  });
}

Kernel prepare_eigh(KernelRequest& request) {
  return decomposing(request, Finite::lower_triangle, Caller::none, []<class T>(const Item<T>& item) {
    if constexpr (is_wide<T>) {
      if (item.a.rows < 80 && dense::eigh(item.a, item.at(0), item.result(1))) return true;
    }
    return lapack::eigh(item.a.data, item.a.rows, item.at(0), item.result(1).data);
  });
}

Kernel prepare_svd(KernelRequest& request) {
  const Caller caller = request.attrs.as<linalg::SvdAttrs>().caller;
  return decomposing(request, Finite::all, caller, []<class T>(const Item<T>& item) {
    const Dense<T> u = item.result(1), v = item.result(2);
    if constexpr (is_wide<T>) {
      if (item.a.columns < 8) return dense::svd(item.a, item.at(0), u, v);
    }
    return lapack::svd(item.a.data, item.a.rows, item.a.columns, item.at(0), u.data, u.columns, v.data);
  });
}

// The default tolerance of f32 is too fine for an algorithm in f32. A right side that is not finite spoils only its own
// solution, so LAPACK, which scales them all together, must not see it.
Kernel prepare_lstsq(KernelRequest& request) {
  const double rtol = request.attrs.as<linalg::PinvAttrs>().rtol;
  if (!(rtol > 0 && rtol < 1)) return {};
  return for_each_matrix<double>(request, Finite::all, Caller::none, [rtol](const Item<double>& item) {
    const dense::Output x = item.result(0);
    const int64_t m = item.a.rows;
    const double* given = item.buffers.input<double>(1) + item.index * m * x.columns;
    const auto is_spoilt = [&](int64_t j) { return !is_finite<double>({given + j * m, m, 1}, Finite::all); };
    std::vector<double> b(given, given + m * x.columns);
    for (int64_t j = 0; j < x.columns; ++j) std::fill_n(&b[j * m], is_spoilt(j) ? m : 0, 0);
    if (m >= x.rows && Blocked<double>::least_squares(item.a.data, m, x.rows, b.data(), x.columns, rtol)) {
      for (int64_t j = 0; j < x.columns; ++j) std::copy_n(&b[j * m], x.rows, x.data + j * x.rows);
    } else if (!lapack::lstsq(item.a.data, m, x.rows, b.data(), x.columns, rtol, x.data)) {
      return false;
    }
    for (int64_t j = 0; j < x.columns; ++j) std::fill_n(x.data + j * x.rows, is_spoilt(j) ? x.rows : 0, NAN);
    return true;
  });
}

}  // namespace

extern constinit const KernelTable linalg_kernels = {
    {&prim::solve_triangular, prepare_solve_triangular},
    {&prim::cholesky, prepare_cholesky},
    {&prim::cholesky_backward, prepare_cholesky_backward},
    {&prim::lu, prepare_lu},
    {&prim::cofactors, prepare_cofactors},
    {&prim::qr, prepare_qr},
    {&prim::eigh, prepare_eigh},
    {&prim::svd, prepare_svd},
    {&prim::lstsq, prepare_lstsq, Takes::floats},
};

}  // namespace reel::cpu
