// The sizes of the parts of a QuantizedMatrix.
#pragma once

#include <string_view>

#include "reel/core/tensor_spec.h"

namespace reel {

struct QuantizedLayout {
  /// The layout for a matrix of this shape. Throws for bits or a group size that QuantizeOptions does not allow.
  static QuantizedLayout of(std::string_view caller, const Shape& matrix, int64_t bits, int64_t group_size);

  /// The layout that the parts have. Throws if they do not fit together.
  static QuantizedLayout of(std::string_view caller, const TensorSpec& codes, const TensorSpec& ranges, int64_t bits,
                            int64_t columns);

  int64_t groups() const { return columns / group_size + (columns % group_size == 0 ? 0 : 1); }
  int64_t padded_columns() const { return groups() * group_size; }
  int64_t codes_per_word() const { return 32 / bits; }
  Shape codes() const { return {rows, groups() * (group_size / codes_per_word())}; }
  Shape ranges() const { return {rows, groups(), 2}; }

  int64_t rows, columns, bits, group_size;
};

}  // namespace reel
