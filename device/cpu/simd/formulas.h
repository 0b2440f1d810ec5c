// The loops of elementwise ops.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "reel/core/op.h"

namespace reel::cpu {

/// The layout of a matrix of elements for a loop to compute. The output's rows are contiguous.
struct ElementBlock {
  struct Input {
    int64_t row_stride;
    bool repeated;  ///< If true, each row repeats one element. Otherwise each row is contiguous.
  };

  int64_t rows;
  int64_t columns;
  int64_t output_row_stride;
  std::array<Input, 3> inputs;
};

/// Computes a block. Returns false if an element was outside the op's domain.
using FormulaLoop = bool (*)(const ElementBlock& block, const void* const* inputs, void* output);

struct Formula {
  FormulaLoop loop = nullptr;  ///< Null if the op has no formula for the dtype.
  bool costly = false;         ///< The loop takes several times as long as a copy.
  std::string_view domain_error = {};
  bool ignores_sign = false;  ///< The loop serves signed and unsigned integers alike.
};

/// The dtype that elementwise ops on `dtype` are computed in. Integers narrower than i32, other than u8, are too rare
/// to have loops of their own. They give the same results when they are computed in i32 and then wrapped.
constexpr DType formula_dtype(DType dtype) {
  return is_integer(dtype) && itemsize(dtype) < 4 && dtype != DType::u8 ? DType::i32 : compute_dtype(dtype);
}

/// The formulas of the ops that take integers too.
Formula arithmetic_formula(const Op& op, DType dtype);

/// The formulas of the REAL rows in ops/internal/primitives.h.
Formula real_formula(const Op& op, DType dtype);

/// The formula of any op, for operands of a dtype that formula_dtype gives.
inline Formula find_formula(const Op& op, DType dtype) {
  const Formula formula = arithmetic_formula(op, dtype);
  return formula.loop ? formula : real_formula(op, dtype);
}

}  // namespace reel::cpu
