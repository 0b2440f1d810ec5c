// What the kernels of linear algebra read from the diagonal of a factor.
#pragma once

#include <cmath>
#include <cstdint>

#include "reel/ops/linalg/attributes.h"

namespace reel::cpu {

/// Throws in the name of `caller` if one of the contiguous triangular matrices has a 0 on its diagonal.
void refuse_singular(const auto* matrices, int64_t count, int64_t n, linalg::Caller caller) {
  for (int64_t index = 0; caller != linalg::Caller::none && index < count; ++index) {
    for (int64_t i = 0; i < n; ++i) {
      if (matrices[(index * n + i) * n + i] == 0) throw linalg::BadMatrix(refusal(caller, index, count));
    }
  }
}

/// The first two results of prim::lu, from the factors and the determinant of the permutation.
struct Determinant {
  Determinant(const auto* factors, int64_t n, double parity, linalg::LuAttrs attrs) : value(parity), sign(parity) {
    bool in_range = true;  // Whether every partial product has kept its digits.
    for (int64_t i = 0; i < n; ++i) {
      const double pivot = factors[i * (n + 1)];
      value *= pivot;
      in_range = in_range && std::isnormal(value);
      sign = pivot == 0 || sign == 0 ? 0 : std::isnan(pivot) ? pivot : std::copysign(1.0, pivot) * sign;
    }
    if (in_range && !attrs.logarithm) return;
    double logarithm = 0;
    for (int64_t i = 0; i < n; ++i) logarithm += std::log(std::abs(static_cast<double>(factors[i * (n + 1)])));
    value = attrs.logarithm ? logarithm : sign * std::exp(logarithm);
  }

  double value, sign;
};

}  // namespace reel::cpu
