// The kernels of linear algebra. The threads share out a batch, and each thread takes one matrix at a time.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <functional>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/linalg/decompositions.h"
#include "reel/device/cpu/parallel.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cpu {
namespace {

using linalg::Caller;
using linalg::TriangularAttrs;

// Requests what decompositions.h works on: f64, with matrices in column-major order.
void lay_out_dense(TensorSpec& spec, bool is_matrix = true) {
  if (is_floating(spec.dtype)) spec.dtype = DType::f64;
  is_matrix ? linalg::lay_out_by_columns(spec) : spec.lay_out_row_major();
}

// Calls `task(i)` for each i below `count`. Each call takes about `operations` arithmetic operations. Returns the first
// i for which the task returned false, or `count`.
int64_t first_failure(const Op& op, int64_t count, int64_t operations, const std::function<bool(int64_t)>& task) {
  constexpr int64_t overhead = 256;  // The fixed cost of a task, in elements copied.
  std::atomic<int64_t> first = count;
  std::atomic<bool> lacks_memory = false, has_thrown = false;
  std::exception_ptr error;
  parallel_for(count, grain_for(operations / 4 + overhead), [&](int64_t begin, int64_t end) {
    try {
      for (int64_t i = begin; i < end; ++i) {
        if (task(i)) continue;
        int64_t seen = first;
        while (i < seen && !first.compare_exchange_weak(seen, i)) continue;
      }
    } catch (const std::bad_alloc&) {
      lacks_memory = true;
    } catch (...) {
      if (!has_thrown.exchange(true)) error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
  if (lacks_memory) throw OutOfMemory(message("{}: there is not enough memory for its workspace", op.name));
  return first;
}

void refuse_singular(const auto* matrices, int64_t count, int64_t n, Caller caller) {
  for (int64_t index = 0; index < count; ++index) {
    for (int64_t i = 0; i < n; ++i) {
      if (matrices[(index * n + i) * n + i] == 0) throw linalg::BadMatrix(refusal(caller, index, count));
    }
  }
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

Kernel prepare_solve_triangular(KernelRequest& request) {
  static constexpr int64_t panel = 128;  // The most columns in one task.
  TensorSpec &a = request.inputs[0], &b = request.inputs[1];
  for (TensorSpec* spec : {&b, &request.outputs[0]}) lay_out_dense(*spec);
  const auto attrs = request.attrs.as<TriangularAttrs>();
  const int64_t n = a.shape[-1], matrices = a.size() / (n * n);
  // If there is a single matrix, all the right-hand sides form one wide matrix.
  const int64_t columns = matrices == 1 ? b.size() / n : b.shape[-1];
  const int64_t systems = b.size() / (n * columns), panels = (columns + panel - 1) / panel;
  // Solving for a few right-hand sides takes less time than converting the matrix to f64 would.
  const bool few = columns <= 4, by_rows = few && a.strides[-1] == 1;
  if (!few) a.dtype = DType::f64;
  by_rows ? a.lay_out_row_major() : linalg::lay_out_by_columns(a);

  const auto solve = [=, shape = b.shape]<class T>(const T* all, const Buffers& buffers) {
    if (attrs.caller != Caller::none && !attrs.unit_diagonal) refuse_singular(all, matrices, n, attrs.caller);
    first_failure(prim::solve_triangular, systems * panels, n * n * std::min(columns, panel), [&](int64_t task) {
      const int64_t system = task / panels, first = task % panels * panel, start = (system * columns + first) * n;
      const dense::Output x{buffers.output<double>(0) + start, n, std::min(panel, columns - first)};
      std::copy_n(buffers.input<double>(1) + start, x.rows * x.columns, x.data);
      const T* matrix = all + matrix_offset(a, shape, system);
      if (few) {
        for (int64_t j = 0; j < x.columns; ++j) substitute(matrix, n, by_rows, attrs, x.data + j * n);
      } else if constexpr (std::is_same_v<T, double>) {
        dense::solve_triangular({matrix, n, n}, attrs.upper, attrs.unit_diagonal, x);
      }
      return true;
    });
  };
  auto run = [solve, wide = a.dtype == DType::f64](const Buffers& buffers) {
    wide ? solve(buffers.input<double>(0), buffers) : solve(buffers.input<float>(0), buffers);
  };
  return {.run = std::move(run), .implementation = few ? "substitution" : "LAPACK or Eigen"};
}

// The parts of a kernel's outputs that belong to one matrix of the batch.
struct Results {
  template <class T>
  T* at(size_t i) const {
    return buffers.output<T>(i) + index * (specs[i].size() / count);
  }

  // Null if there is no such output.
  dense::Output matrix(size_t i) const {
    return i < specs.size() ? dense::Output{at<double>(i), specs[i].shape[-2], specs[i].shape[-1]} : dense::Output{};
  }

  // An integer output is a permutation of the rows, and has to stay a valid permutation.
  void fill_with_nan() const {
    for (size_t i = 0; i < specs.size(); ++i) {
      const int64_t size = specs[i].size() / count;
      if (is_floating(specs[i].dtype)) {
        std::fill_n(at<double>(i), size, NAN);
      } else {
        std::iota(at<int64_t>(i), at<int64_t>(i) + size, 0);
      }
    }
  }

  const Buffers& buffers;
  const Specs& specs;
  int64_t index, count;
};

enum class Reads : uint8_t { all, lower_triangle };

bool is_finite(dense::Input a, Reads reads) {
  for (int64_t j = 0; j < a.columns; ++j) {
    const double* column = a.data + j * a.rows;
    const auto finite = [](double x) { return std::isfinite(x); };
    if (!std::all_of(column + (reads == Reads::all ? 0 : j), column + a.rows, finite)) return false;
  }
  return true;
}

using Decompose = std::function<bool(dense::Input a, const Results& results)>;

Kernel for_each_matrix(KernelRequest& request, Reads reads, Caller caller, Decompose decompose) {
  TensorSpec& input = request.inputs[0];
  lay_out_dense(input);
  for (TensorSpec& output : request.outputs) lay_out_dense(output, output.ndim() == input.ndim());
  const int64_t m = input.shape[-2], n = input.shape[-1], count = input.size() / (m * n);
  auto run = [=, decompose = std::move(decompose), op = &request.op,
              outputs = request.outputs](const Buffers& buffers) {
    const int64_t failed = first_failure(*op, count, m * n * n, [&](int64_t i) {
      const dense::Input a{buffers.input<double>(0) + i * m * n, m, n};
      const Results results{buffers, outputs, i, count};
      if (is_finite(a, reads) && decompose(a, results)) return true;
      results.fill_with_nan();
      return false;
    });
    if (failed < count && caller != Caller::none) throw linalg::BadMatrix(refusal(caller, failed, count));
  };
  return {.run = std::move(run), .implementation = "LAPACK or Eigen"};
}

Kernel prepare_lu(KernelRequest& request) {
  const auto attrs = request.attrs.as<linalg::LuAttrs>();
  return for_each_matrix(request, Reads::all, Caller::none, [attrs](dense::Input a, const Results& results) {
    const dense::Output factors = results.matrix(2);
    double sign = dense::lu(a, factors, results.at<int64_t>(3));
    double product = sign, logarithm = 0;
    bool in_range = true;  // Whether every partial product has kept its digits.
    for (int64_t i = 0; i < a.rows; ++i) {
      const double pivot = factors.data[i * (a.rows + 1)];
      product *= pivot;
      in_range = in_range && std::isnormal(product);
      logarithm += std::log(std::abs(pivot));
      sign = pivot == 0 || sign == 0 ? 0 : pivot < 0 ? -sign : sign;
    }
    *results.at<double>(0) = attrs.logarithm ? logarithm : in_range ? product : sign * std::exp(logarithm);
    *results.at<double>(1) = sign;
    return true;
  });
}

Kernel prepare_cholesky(KernelRequest& request) {
  return for_each_matrix(request, Reads::lower_triangle, Caller::cholesky,
                         [](dense::Input a, const Results& results) { return dense::cholesky(a, results.matrix(0)); });
}

Kernel prepare_cofactors(KernelRequest& request) {
  return for_each_matrix(request, Reads::all, Caller::none, [](dense::Input a, const Results& results) {
    dense::cofactors(a, results.matrix(0));
    return true;
  });
}

Kernel prepare_qr(KernelRequest& request) {
  return for_each_matrix(request, Reads::all, Caller::none, [](dense::Input a, const Results& results) {
    dense::qr(a, results.matrix(0), results.matrix(1));
    return true;
  });
}

Kernel prepare_eigh(KernelRequest& request) {
  return for_each_matrix(request, Reads::lower_triangle, Caller::none, [](dense::Input a, const Results& results) {
    return dense::eigh(a, results.at<double>(0), results.matrix(1));
  });
}

Kernel prepare_svd(KernelRequest& request) {
  const Caller caller = request.attrs.as<linalg::SvdAttrs>().caller;
  return for_each_matrix(request, Reads::all, caller, [](dense::Input a, const Results& results) {
    return dense::svd(a, results.at<double>(0), results.matrix(1), results.matrix(2));
  });
}

}  // namespace

extern constinit const KernelTable linalg_kernels = {
    {&prim::solve_triangular, prepare_solve_triangular},
    {&prim::cholesky, prepare_cholesky},
    {&prim::lu, prepare_lu},
    {&prim::cofactors, prepare_cofactors},
    {&prim::qr, prepare_qr},
    {&prim::eigh, prepare_eigh},
    {&prim::svd, prepare_svd},
};

}  // namespace reel::cpu
