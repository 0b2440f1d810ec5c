// Products of integer matrices, and products with an inner size of 0.

#define EIGEN_DONT_PARALLELIZE  // The work is shared out below, under Reel's thread count.
#include <Eigen/Core>
#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/parallel.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

// Integers are multiplied as unsigned, so that sums and products wrap.
Kernel multiply(const TensorSpec& a, const TensorSpec& b, const TensorSpec& output) {
  using T = uint64_t;
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  auto run = [a, b, shape = output.shape, rows = output.size() / output.shape[-1]](const Buffers& buffers) {
    const int64_t m = shape[-2], n = shape[-1], k = a.shape[-1];
    parallel_for(rows, grain_for(n * k / 4 + 1), [&](int64_t row, int64_t end) {
      while (row < end) {
        const int64_t count = std::min(m - row % m, end - row);
        const Eigen::Map<const Matrix> left(buffers.input<T>(0) + matrix_offset(a, shape, row / m) + row % m * k, count,
                                            k);
        const Eigen::Map<const Matrix> right(buffers.input<T>(1) + matrix_offset(b, shape, row / m), k, n);
        Eigen::Map<Matrix>(buffers.output<T>(0) + row * n, count, n).noalias() = left * right;
        row += count;
      }
    });
  };
  return {.run = std::move(run), .implementation = "Eigen"};
}

Kernel prepare_integer_matmul(KernelRequest& request) {
  TensorSpec &a = request.inputs[0], &b = request.inputs[1], &output = request.outputs[0];
  if (a.size() == 0) return zeros_kernel(output);
  for (TensorSpec* spec : {&a, &b, &output}) {
    spec->dtype = DType::i64;
    spec->lay_out_row_major();
  }
  return multiply(a, b, output);
}

}  // namespace

extern constinit const KernelTable integer_matmul_kernels = {
    {&prim::matmul, prepare_integer_matmul},
};

}  // namespace reel::cpu
