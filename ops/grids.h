// Regular grids of coordinates, and the diagonals and triangles of matrices.
// Diagonal 0 is the main one, and positive ones lie above it.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// The identity matrix.
Tensor eye(int64_t size, DType dtype = default_dtype(), Device device = default_device());

/// A matrix of zeros, with ones on one diagonal.
Tensor eye(int64_t rows, int64_t columns, int64_t diagonal = 0, DType dtype = default_dtype(),
           Device device = default_device());

/// The lower triangle: `x` with zeros above `diagonal`. The matrices are on the last two axes.
Tensor tril(const Tensor& x, int64_t diagonal = 0);

/// The upper triangle: `x` with zeros below `diagonal`.
Tensor triu(const Tensor& x, int64_t diagonal = 0);

struct LinspaceOptions {
  DType dtype = default_dtype();  ///< For an integer dtype, the values are rounded down.
  Device device = default_device();
  bool endpoint = true;  ///< If false, the values end one step before `stop`.
};

/// `count` evenly spaced numbers from `start` to `stop`, computed in f64.
Tensor linspace(double start, double stop, int64_t count, const LinspaceOptions& options = {});

enum class GridIndexing : uint8_t {
  xy,  ///< The first vector runs along axis 1, and the second along axis 0, as in a picture.
  ij,  ///< Vector `i` runs along axis `i`.
};

/// Coordinate grids: for each vector, a view of it that is broadcast to the grid of all the vectors.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors, GridIndexing indexing = GridIndexing::xy);

}  // namespace reel

#pragma GCC visibility pop
