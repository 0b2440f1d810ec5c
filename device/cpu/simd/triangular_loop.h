// Substitution with a small triangular matrix, for many right sides at once.
#pragma once

#include <cstdint>

#include "reel/device/cpu/simd/matmul_loop.h"

namespace reel::cpu {

/// The number of right sides that are solved together.
template <class T>
inline constexpr int64_t sides_together = 256 / sizeof(T);

/// Overwrites the first `columns` of `b` with a⁻¹ b, for the lower triangle of `a`. Each row of `b` is aligned, and has
/// room for `sides_together` elements. Strides may be negative.
template <class T>
using TriangularLoop = void (*)(Matrix<T> a, int64_t n, bool unit_diagonal, Matrix<T> b, int64_t columns);

template <class T>
TriangularLoop<T> triangular_loop();

}  // namespace reel::cpu
