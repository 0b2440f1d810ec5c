#include "reel/ops/grids.h"

#include <algorithm>
#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/rounding.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// A bool matrix of `compare(column, row + diagonal)`.
Tensor beside_diagonal(Tensor (*compare)(Operand, Operand), const TensorSpec& matrices, int64_t diagonal) {
  const int64_t rows = matrices.shape[-2], columns = matrices.shape[-1];
  if (rows == 0 || columns == 0) return zeros({rows, columns}, DType::boolean, matrices.device);
  diagonal = std::clamp(diagonal, -rows, columns);
  return compare(arange(columns, DType::i64, matrices.device),
                 expand_dims(arange(diagonal, diagonal + rows, 1, DType::i64, matrices.device), 1));
}

Tensor triangle(std::string_view caller, Tensor (*compare)(Operand, Operand), const Tensor& x, int64_t diagonal) {
  if (x.ndim() < 2) fail("{}: {} has fewer than 2 axes", caller, x.spec());
  return where(beside_diagonal(compare, x.spec(), diagonal), x, false);  // Unlike 0, `false` keeps a bool `x` bool.
}

}  // namespace

Tensor eye(int64_t size, DType dtype, Device device) { return eye(size, size, 0, dtype, device); }

Tensor eye(int64_t rows, int64_t columns, int64_t diagonal, DType dtype, Device device) {
  return beside_diagonal(equal, TensorSpec::row_major("eye", {rows, columns}, dtype, device), diagonal).astype(dtype);
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", less_equal, x, diagonal); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", greater_equal, x, diagonal); }

Tensor linspace(double start, double stop, int64_t count, const LinspaceOptions& options) {
  const auto [dtype, device, endpoint] = options;
  if (count < 0 || !std::isfinite(stop - start)) {
    fail("linspace: cannot space {} values from {} to {}", count, start, stop);
  }
  const double step = (stop - start) / static_cast<double>(std::max<int64_t>(endpoint ? count - 1 : count, 1));
  const bool reaches_stop = endpoint && count > 1;
  for (const double end : {start, reaches_stop ? stop : stop - step}) {
    if (count > 0 && !Scalar(std::floor(end)).fits(dtype)) fail("linspace: {} does not fit {}", end, dtype);
  }
  Tensor values = arange(reaches_stop ? count - 1 : count, DType::f64, device) * step + start;
  if (reaches_stop) values = concat({values, full({1}, stop, DType::f64, device)});
  return (is_integer(dtype) ? floor(values) : values).astype(dtype);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, GridIndexing indexing) {
  const bool swapped = indexing == GridIndexing::xy && vectors.size() > 1;
  const auto axis_of = [&](size_t i) { return static_cast<int64_t>(swapped && i < 2 ? 1 - i : i); };
  Shape grid(vectors.size());
  for (size_t i = 0; i < vectors.size(); ++i) {
    if (vectors[i].ndim() != 1) fail("meshgrid: input {} is {}, but must be a vector", i, vectors[i].spec());
    grid[axis_of(i)] = vectors[i].size();
  }
  std::vector<Tensor> coordinates;
  for (size_t i = 0; i < vectors.size(); ++i) {
    Shape line(vectors.size(), 1);
    line[axis_of(i)] = vectors[i].size();
    coordinates.push_back(broadcast_to(reshape(vectors[i], line), grid));
  }
  return coordinates;
}

}  // namespace reel
