// The kernel of solve_triangular.

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/device/cpu/broadcast_layout.h"
#include "reel/device/cpu/linalg/batches.h"
#include "reel/device/cpu/linalg/decompositions.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cpu {
namespace {

using linalg::Caller;
using linalg::TriangularAttrs;

void refuse_singular(const auto* matrices, int64_t count, int64_t n, Caller caller) {
  for (int64_t index = 0; index < count; ++index) {
    for (int64_t i = 0; i < n; ++i) {
      if (matrices[(index * n + i) * n + i] == 0) throw linalg::BadMatrix(refusal(caller, index, count));
    }
  }
}

// Overwrites one right side with its solution. The lines of `a` are its rows, or else its columns.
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

}  // namespace

Kernel prepare_solve_triangular(KernelRequest& request) {
  static constexpr int64_t panel = 128;  // The most columns in one task.
  TensorSpec &a = request.inputs[0], &b = request.inputs[1];
  for (TensorSpec* spec : {&b, &request.outputs[0]}) lay_out_dense(*spec);
  const auto attrs = request.attrs.as<TriangularAttrs>();
  const int64_t n = a.shape[-1], matrices = a.size() / (n * n);
  // The right sides for a single matrix are one wide one.
  const int64_t columns = matrices == 1 ? b.size() / n : b.shape[-1];
  const int64_t systems = b.size() / (n * columns), panels = (columns + panel - 1) / panel;
  // A few right sides take less time than converting the matrix would.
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

}  // namespace reel::cpu
