// Elementwise ops as instructions. Except for apply_to_scalars, they give the same bits as the CPU's eager kernels.
#pragma once

#include <optional>
#include <span>

#include "reel/code/builder.h"

namespace reel::code {

/// Whether `apply` takes the op, for a last operand of this dtype. Any other op needs a FormulaCall.
bool is_inline(const Op& op, DType operand);

/// Computes an elementwise op whose last operand has the dtype `operand`.
Reg apply(Builder& builder, const Op& op, DType operand, std::span<const Reg> operands);

/// Computes an op on scalars with the C library, if that has a function for it which is as accurate as the op's
/// formula. For one element it takes a fraction of the time of a FormulaCall, but the last bit may differ.
std::optional<Reg> apply_to_scalars(Builder& builder, const Op& op, std::span<const Reg> operands);

/// Computes astype.
Reg cast(Builder& builder, Reg value, DType from, DType to);

}  // namespace reel::code
