// Matrices of weights that are stored in 8 or 4 bits.
#pragma once

#include <cstdint>
#include <tuple>

#include "reel/core/default_dtype.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// Each row is cut into groups of neighbouring elements. An element is `code * step + lowest`, where the code is a
/// small unsigned integer, and the step and the lowest value belong to the group. The last group is padded.
struct QuantizedMatrix {
  Tensor codes;         ///< u32 [rows, words]. Each word holds 4 or 8 codes, with the first in its lowest bits.
  Tensor ranges;        ///< bf16 [rows, groups, 2]: the step and the lowest value.
  int64_t bits = 8;     ///< 8 or 4.
  int64_t columns = 0;  ///< Without the padding.

  auto fields() { return std::tie(codes, ranges, bits, columns); }
};

struct QuantizeOptions {
  int64_t bits = 8;  ///< 8 or 4.

  /// A power of 2, from 16 to 1024. Smaller groups are more accurate, and each group takes 32 more bits.
  int64_t group_size = 64;
};

/// Rounds each element to the nearest of 256 or 16 evenly spaced values that span its group. A group with a NaN or an
/// infinity becomes NaN. The result has no gradient.
QuantizedMatrix quantize(const Tensor& matrix, const QuantizeOptions& options = {});

/// The values that the codes stand for.
Tensor dequantize(const QuantizedMatrix& matrix, DType dtype = default_dtype());

/// `x` times the transpose of `weight`, plus `bias` if it is defined. `x` is not quantized, and the result has its
/// dtype. Gradients flow to `x` and to `bias`.
Tensor linear(const Tensor& x, const QuantizedMatrix& weight, const Tensor& bias = {});

}  // namespace reel

#pragma GCC visibility pop
