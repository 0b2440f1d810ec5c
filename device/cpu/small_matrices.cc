// Products, Cholesky and LU factors, and solutions, for large batches of small matrices.

#include <algorithm>
#include <atomic>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/linalg/factors.h"
#include "reel/device/cpu/parallel.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/small_matrix_loops.h"

namespace reel::cpu {
namespace {

int64_t count_of(const TensorSpec& matrices) { return matrices.size() / (matrices.shape[-2] * matrices.shape[-1]); }

// Whether the result is a large batch, and each operand has small matrices: either one, or one for each result.
bool is_batch_of_small(const TensorSpec& result, std::span<const TensorSpec> operands) {
  return count_of(result) >= 8 && std::ranges::all_of(operands, [&](const TensorSpec& spec) {
           return std::max(spec.shape[-2], spec.shape[-1]) <= small_side &&
                  (count_of(spec) == 1 || count_of(spec) == count_of(result));
         });
}

// Requests matrices without gaps, which are column-major only if they are so already.
template <class T>
Matrices<T> describe(TensorSpec& spec, bool may_be_by_columns = true) {
  const bool by_columns = may_be_by_columns && spec.strides[-2] == 1 && spec.strides[-1] > 1;
  by_columns ? linalg::lay_out_by_columns(spec) : spec.lay_out_row_major();
  return {nullptr, count_of(spec) == 1 ? 0 : spec.shape[-2] * spec.shape[-1], {spec.strides[-2], spec.strides[-1]}};
}

Kernel prepare_products(KernelRequest& request) {
  TensorSpec& c = request.outputs[0];
  const int64_t depth = request.inputs[0].shape[-1];
  if (!is_batch_of_small(c, request.inputs) || c.shape[-2] * c.shape[-1] * depth > 1024) return {};
  const SmallProducts all{count_of(c),
                          c.shape[-2],
                          c.shape[-1],
                          depth,
                          describe<const void>(request.inputs[0]),
                          describe<const void>(request.inputs[1], false),
                          describe<void>(c, false)};
  auto run = [all, bytes = itemsize(c.dtype),
              loop = small_product_loop(c.dtype, all.columns, depth)](const Buffers& buffers) {
    parallel_for(all.count, grain_for(all.rows * (all.columns + all.depth)), [&](int64_t begin, int64_t end) {
      SmallProducts some = all;
      some.count = end - begin;
      some.a.first = advance(buffers.inputs[0], begin * all.a.step, bytes);
      some.b.first = advance(buffers.inputs[1], begin * all.b.step, bytes);
      some.c.first = advance(buffers.outputs[0], begin * all.c.step, bytes);
      loop(some);
    });
  };
  return {.run = run, .implementation = "Highway, for small matrices"};
}

// The matrices of one call. The result has the layout of the right sides, or of the matrices if there are none.
class Systems {
 public:
  Systems(KernelRequest& request, size_t matrices, size_t right_sides, size_t result)
      : matrices_(matrices), right_sides_(right_sides), result_(result) {
    for (Specs* specs : {&request.inputs, &request.outputs}) {
      for (TensorSpec& spec : *specs) spec.dtype = is_floating(spec.dtype) ? DType::f64 : spec.dtype;
    }
    TensorSpec &b = request.inputs[right_sides], &x = request.outputs[result];
    all = {count_of(x), x.shape[-2], x.shape[-1], describe<const double>(request.inputs[matrices]),
           describe<const double>(b)};
    x.strides = b.strides;
    all.x = {nullptr, all.b.step, all.b.strides};
  }

  // Calls `work(systems, first)` on parts of the batch.
  void for_each_part(const Buffers& buffers, const auto& work) const {
    parallel_for(all.count, grain_for(all.n * all.n * all.n), [&](int64_t begin, int64_t end) {
      SmallSystems some = all;
      some.count = end - begin;
      some.a.first = buffers.input<double>(matrices_) + begin * all.a.step;
      some.b.first = buffers.input<double>(right_sides_) + begin * all.b.step;
      some.x.first = buffers.output<double>(result_) + begin * all.x.step;
      work(some, begin);
    });
  }

  SmallSystems all;
  SmallLinalgLoops loops = small_linalg_loops();

 private:
  size_t matrices_, right_sides_, result_;
};

Kernel kernel_of(std::function<void(const Buffers&)> run) {
  return {.run = std::move(run), .implementation = "Highway, across the batch"};
}

Kernel prepare_cholesky(KernelRequest& request) {
  if (!is_batch_of_small(request.outputs[0], request.inputs)) return {};
  return kernel_of([s = Systems(request, 0, 0, 0)](const Buffers& buffers) {
    std::atomic<int64_t> failed = s.all.count;
    s.for_each_part(buffers, [&](const SmallSystems& some, int64_t first) {
      const int64_t bad = s.loops.cholesky(some);
      int64_t seen = failed;
      while (bad < some.count && first + bad < seen && !failed.compare_exchange_weak(seen, first + bad)) continue;
    });
    if (failed < s.all.count) throw linalg::BadMatrix(refusal(linalg::Caller::cholesky, failed, s.all.count));
  });
}

Kernel prepare_lu(KernelRequest& request) {
  if (!is_batch_of_small(request.outputs[2], request.inputs)) return {};
  return kernel_of(
      [s = Systems(request, 0, 0, 2), attrs = request.attrs.as<linalg::LuAttrs>()](const Buffers& buffers) {
        s.for_each_part(buffers, [&](const SmallSystems& some, int64_t first) {
          double *values = buffers.output<double>(0) + first, *signs = buffers.output<double>(1) + first;
          s.loops.lu(some, buffers.output<int64_t>(3) + first * some.n, signs);
          for (int64_t i = 0; i < some.count; ++i) {
            const Determinant determinant(some.x.from(i).first, some.n, signs[i], attrs);
            values[i] = determinant.value;
            signs[i] = determinant.sign;
          }
        });
      });
}

// With a single matrix, the right sides are better solved as one wide matrix.
bool suits_solvers(const KernelRequest& request) {
  return is_batch_of_small(request.outputs[0], std::span(request.inputs).first(2)) && count_of(request.inputs[0]) > 1;
}

Kernel prepare_solve_triangular(KernelRequest& request) {
  if (!suits_solvers(request)) return {};
  const auto attrs = request.attrs.as<linalg::TriangularAttrs>();
  return kernel_of([s = Systems(request, 0, 1, 0), attrs](const Buffers& buffers) {
    if (!attrs.unit_diagonal) refuse_singular(buffers.input<double>(0), s.all.count, s.all.n, attrs.caller);
    s.for_each_part(buffers, [&](const SmallSystems& some, int64_t /*first*/) {
      s.loops.solve_triangular(some, attrs.upper, attrs.unit_diagonal);
    });
  });
}

Kernel prepare_lu_solve(KernelRequest& request) {
  const auto attrs = request.attrs.as<linalg::LuSolveAttrs>();
  if (!suits_solvers(request) || attrs.transposed) return {};
  const DType unread = request.inputs[0].dtype;
  const Systems s(request, 2, 1, 0);
  request.inputs[0].dtype = unread;
  request.inputs[3].lay_out_row_major();
  return kernel_of([s, attrs](const Buffers& buffers) {
    refuse_singular(buffers.input<double>(2), s.all.count, s.all.n, attrs.caller);
    s.for_each_part(buffers, [&](const SmallSystems& some, int64_t first) {
      s.loops.lu_solve(some, buffers.input<int64_t>(3) + first * some.n);
    });
  });
}

}  // namespace

extern constinit const KernelTable small_matrix_kernels = {
    {&prim::matmul, prepare_products, Takes::floats},
    {&prim::cholesky, prepare_cholesky, Takes::floats},
    {&prim::lu, prepare_lu, Takes::floats},
    {&prim::solve_triangular, prepare_solve_triangular, Takes::floats},
    {&prim::lu_solve, prepare_lu_solve, Takes::floats},
};

}  // namespace reel::cpu
