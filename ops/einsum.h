// Sums of products over any axes. As for matmul, the operands have one dtype, which is not bool.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// NumPy's einsum: `einsum("ij,jk->ik", a, b)`. Without "->", the result has the axes of "..." and then the letters
/// that occur once, in ASCII order. Operands are multiplied in pairs: in the cheapest order for up to 8, and in a
/// greedy one for more.
Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands);

template <std::convertible_to<Tensor>... Operands>
Tensor einsum(std::string_view subscripts, const Operands&... operands) {
  return einsum(subscripts, std::vector<Tensor>{operands...});
}

/// Sums over the last `count` axes of `a` and the first of `b`; or over the given pairs of axes. The result has the
/// other axes of `a`, and then those of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes);

/// The dot products of the vectors along `axis` of each operand. The other axes broadcast.
Tensor vecdot(const Tensor& a, const Tensor& b, int64_t axis = -1);

}  // namespace reel

#pragma GCC visibility pop
