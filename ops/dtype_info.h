// The ranges of the dtypes, and how they combine.
#pragma once

#include <cstdint>

#include "reel/core/dtype.h"
#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

struct FloatInfo {
  int bits;
  double eps;  ///< The distance from 1 to the next larger value.
  double min;  ///< The lowest finite value, which is `-max`.
  double max;
  double smallest_normal;
};

struct IntegerInfo {
  int bits;
  int64_t min;
  int64_t max;
};

/// The limits of a floating-point dtype.
FloatInfo finfo(DType dtype);

/// The limits of an integer dtype. It throws for u64, whose maximum does not fit the fields: use max_integer.
IntegerInfo iinfo(DType dtype);

/// The largest value of any integer dtype, including u64.
uint64_t max_integer(DType dtype);

/// Whether `to` holds every value of `from` exactly.
bool can_cast(DType from, DType to);

/// The dtype of `a + b` for tensors of these dtypes.
inline DType result_type(DType a, DType b) { return promote_types(a, b); }

/// The dtype of `a + b` for these tensors or numbers.
DType result_type(const Operand& a, const Operand& b);

}  // namespace reel

#pragma GCC visibility pop
