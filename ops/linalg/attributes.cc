#include "reel/ops/linalg/attributes.h"

#include "reel/core/fail.h"

namespace reel {

std::string linalg::refusal(Caller caller, int64_t index, int64_t count) {
  const std::string matrix = count == 1 ? "the matrix" : message("matrix {} of the batch of {}", index, count);
  switch (caller) {
    case Caller::cholesky: return message("cholesky: {} is not positive definite, or not finite", matrix);
    case Caller::matrix_rank: return message("matrix_rank: the singular values of {} are not finite", matrix);
    case Caller::solve_triangular: return message("solve_triangular: {} is singular: its diagonal has a 0", matrix);
    case Caller::solve: return message("solve: {} is singular; lstsq takes such a matrix", matrix);
    case Caller::inv: return message("inv: {} is singular; pinv takes such a matrix", matrix);
    default: return message("matrix_power: {} is singular, and so has no negative power", matrix);
  }
}

void linalg::lay_out_by_columns(TensorSpec& matrices) {
  matrices.lay_out_row_major();
  matrices.strides[-2] = 1;
  matrices.strides[-1] = matrices.shape[-2];
}

}  // namespace reel
