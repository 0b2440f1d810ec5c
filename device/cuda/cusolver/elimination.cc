// Triangular systems, Cholesky and LU. None of them waits for the GPU.

#include "reel/core/fail.h"
#include "reel/device/cuda/cusolver/steps.h"
#include "reel/device/cuda/kernels.h"

namespace reel::cuda::cusolver {
namespace {

// The batched routines are meant for small matrices. A larger matrix fills the GPU by itself.
bool suits_batched_routine(const Decomposition& d) { return d.count > 1 && d.n <= 512; }

// The first element of each matrix.
TensorSpec firsts_of(const TensorSpec& a) {
  return {{a.shape.begin(), a.shape.end() - 2}, {a.strides.begin(), a.strides.end() - 2}, a.dtype};
}

template <class T>
Kernel prepare_solve_triangular(Gpu& gpu, KernelRequest& request) {
  const auto attrs = request.attrs.as<linalg::TriangularAttrs>();
  TensorSpec &a = request.inputs[0], &x = request.outputs[0];
  const bool by_rows = a.is_contiguous();
  if (!by_rows) linalg::lay_out_by_columns(a);
  linalg::lay_out_by_columns(x);
  const int n = narrow(request.op, a.shape[-1]);
  const int64_t elements = narrow(request.op, int64_t{n} * n), matrices = a.size() / elements;

  Steps steps(gpu);
  if (attrs.caller != linalg::Caller::none && !attrs.unit_diagonal) {
    Loop loop("find_singular", {matrices, n}, {0, 1});
    loop.read("pivot", input(0), {{matrices, n}, {elements, n + 1}, a.dtype});
    steps.refuse(loop, matrices, attrs.caller, "is_bad = pivot == 0;");
  }
  steps.add(copy_kernel(gpu, request.inputs[1], x, 1));

  // cuBLAS sees a row-major matrix as its transpose.
  const cublasFillMode_t fill = (attrs.upper != 0) != by_rows ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
  const cublasOperation_t operation = by_rows ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasDiagType_t diagonal = attrs.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  const Workspace work = steps.workspace(blas_workspace_bytes);
  static constexpr T one = 1;
  if (matrices == 1) {  // All the right-hand sides then form one wide matrix.
    steps.call([=, columns = narrow(request.op, x.size() / n)](const Lease& lease, const Buffers& buffers) {
      REEL_TYPED_BLAS(T, trsm, lease.blas(work.in(buffers.scratch)), CUBLAS_SIDE_LEFT, fill, operation, diagonal, n,
                      columns, &one, buffers.input<T>(0), n, buffers.output<T>(0), n);
    });
    return steps.finish("cuBLAS");
  }
  const TensorSpec systems = firsts_of(x);
  const int columns = narrow(request.op, x.shape[-1]), count = narrow(request.op, systems.size());
  const Place left = steps.addresses(input(0), firsts_of(a), systems.shape);
  const Place right = steps.addresses(output(0), systems, systems.shape);
  steps.call([=](const Lease& lease, const Buffers& buffers) {
    REEL_TYPED_BLAS(T, trsmBatched, lease.blas(work.in(buffers.scratch)), CUBLAS_SIDE_LEFT, fill, operation, diagonal,
                    n, columns, &one, at<T*>(left, buffers), n, at<T*>(right, buffers), n, count);
  });
  return steps.finish("cuBLAS, batched");
}

template <class T>
Kernel prepare_cholesky(Gpu& gpu, KernelRequest& request) {
  constexpr cublasFillMode_t lower = CUBLAS_FILL_MODE_LOWER;
  Decomposition d(gpu, request, Part::lower_triangle);
  const int n = d.n, count = d.count;
  const Place copies = d.copies, info = d.info;
  if (suits_batched_routine(d)) {
    const Place list = d.addresses(copies, firsts_of(d.copy_spec), {count});
    d.call([=](const Lease& lease, const Buffers& buffers) {
      REEL_TYPED_CUSOLVER(T, potrfBatched, lease.solver(), lower, n, at<T*>(list, buffers), n, at<int>(info, buffers),
                          count);
    });
  } else {
    int length = 0;
    REEL_TYPED_CUSOLVER(T, potrf_bufferSize, Lease(gpu).solver(), lower, n, nullptr, n, &length);
    d.call([=, work = d.workspace(length * sizeof(T))](const Lease& lease, const Buffers& buffers) {
      for (int64_t i = 0; i < count; ++i) {
        REEL_TYPED_CUSOLVER(T, potrf, lease.solver(), lower, n, at<T>(copies, buffers, i * n * n), n,
                            static_cast<T*>(work.in(buffers.scratch)), length, at<int>(info, buffers, i));
      }
    });
  }
  d.judge(linalg::Caller::cholesky);
  d.publish(0, copies, d.copy_spec, Part::lower_triangle);
  return d.finish("cuSOLVER");
}

// Overwrites the copies with L and U, and writes the order of their rows. Returns the place of each permutation's
// determinant, as i32.
template <class T>
Place factor(Decomposition& d, Place order) {
  const int n = d.n, count = d.count;
  const Place copies = d.copies, info = d.info, swaps = d.reserve({{count, n}, {}, DType::i32});
  if (suits_batched_routine(d)) {
    const Place list = d.addresses(copies, firsts_of(d.copy_spec), {count});
    d.call([=, work = d.workspace(blas_workspace_bytes)](const Lease& lease, const Buffers& buffers) {
      REEL_TYPED_BLAS(T, getrfBatched, lease.blas(work.in(buffers.scratch)), n, at<T*>(list, buffers), n,
                      at<int>(swaps, buffers), at<int>(info, buffers), count);
    });
  } else {
    int length = 0;
    REEL_TYPED_CUSOLVER(T, getrf_bufferSize, Lease(d.gpu()).solver(), n, n, nullptr, n, &length);
    d.call([=, work = d.workspace(length * sizeof(T))](const Lease& lease, const Buffers& buffers) {
      for (int64_t i = 0; i < count; ++i) {
        REEL_TYPED_CUSOLVER(T, getrf, lease.solver(), n, n, at<T>(copies, buffers, i * n * n), n,
                            static_cast<T*>(work.in(buffers.scratch)), at<int>(swaps, buffers, i * n),
                            at<int>(info, buffers, i));
      }
    });
  }

  const Place parity = d.reserve(d.each(DType::i32));
  Loop loop("order_rows", {count}, {0});
  loop.include("matrices.cuh");
  loop.pointer("swaps", swaps, d.each(DType::i32, n));
  loop.pointer("order", order, d.each(DType::i64, n));
  loop.write("parity", parity, d.each(DType::i32));
  d.map(loop, message("parity = order_rows(swaps, {}, order);", loop.number(int64_t{n})));
  return parity;
}

template <class T>
Kernel prepare_lu(Gpu& gpu, KernelRequest& request) {
  Decomposition d(gpu, request, Part::all);
  const Place parity = factor<T>(d, output(3));
  d.publish(2, d.copies, d.copy_spec);

  Loop loop("determinant", {d.count}, {0});
  loop.include("matrices.cuh");
  loop.pointer("factors", output(2), firsts_of(d.copy_spec));
  loop.read("parity", parity, d.each(DType::i32));
  loop.write("y", output(0), d.each(d.dtype));
  loop.write("sign_of_y", output(1), d.each(d.dtype));
  const std::array words{loop.number(int64_t{d.n}),
                         loop.number(int64_t{request.attrs.as<linalg::LuAttrs>().logarithm})};
  d.map(loop, message("const Determinant found(factors, {}, parity);\n"
                      "y = {} ? found.logarithm : found.value;\nsign_of_y = found.sign;",
                      words[0], words[1]));
  return d.finish("cuSOLVER");
}

// One thread computes each column. It works in f64, so that products of many pivots stay in range.
template <class T>
Kernel prepare_cofactors(Gpu& gpu, KernelRequest& request) {
  Decomposition d(gpu, request, Part::all);
  const int64_t n = d.n, count = d.count;
  const Place order = d.reserve({{count, n}, {}, DType::i64}), columns = d.reserve({{count, n, n}, {}, DType::f64});
  const Place parity = factor<T>(d, order);

  const auto each = [&](DType dtype, int64_t stride) { return TensorSpec{{count, 1}, {stride, 0}, dtype}; };
  Loop loop("cofactors", {count, n}, {0, 1});
  loop.include("matrices.cuh");
  loop.coordinate("column", 1);
  loop.pointer("factors", d.copies, each(d.dtype, n * n));
  loop.pointer("order", order, each(DType::i64, n));
  loop.read("parity", parity, each(DType::i32, 1));
  loop.read("spoilt", d.spoilt, each(DType::i32, 1));
  loop.pointer("x", columns, {{count, n}, {n * n, 1}, DType::f64});
  loop.pointer("y", output(0), {{count, n}, {n * n, n}, d.dtype});
  d.map(loop, message("const i64 n = {};\ncofactors_of_product(factors, n, column, x);\n"
                      "for (i64 i = 0; i < n; ++i) y[order[i]] = spoilt ? {} : parity * x[i * n];",
                      loop.number(n), not_a_number));
  return d.finish("cuSOLVER");
}

}  // namespace

extern constinit const KernelTable elimination_kernels = {
    {&prim::solve_triangular, by_dtype<prepare_solve_triangular<float>, prepare_solve_triangular<double>>},
    {&prim::cholesky, by_dtype<prepare_cholesky<float>, prepare_cholesky<double>>},
    {&prim::lu, by_dtype<prepare_lu<float>, prepare_lu<double>>},
    {&prim::cofactors, by_dtype<prepare_cofactors<float>, prepare_cofactors<double>>},
};

}  // namespace reel::cuda::cusolver
