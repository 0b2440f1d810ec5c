// Sums of products over any axes. As in matmul, the operands must have one dtype, which is not bool.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel {

/// NumPy's einsum: `einsum("ij,jk->ik", a, b)`. Without "->", the result has the axes of "..." and then the letters
/// that occur once, in ASCII order. The operands are multiplied two at a time. For up to 8 operands the order is the
/// cheapest possible, and for more it is chosen greedily.
Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands);

template <std::convertible_to<Tensor>... Operands>
Tensor einsum(std::string_view subscripts, const Operands&... operands) {
  return einsum(subscripts, std::vector<Tensor>{operands...});
}

/// Multiplies `a` and `b`, and sums over the last `count` axes of `a` paired with the first `count` axes of `b`. The
/// result has the other axes of `a`, and then the other axes of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count = 2);

/// Like the above, but pairs axis `a_axes[i]` of `a` with axis `b_axes[i]` of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, const Shape& a_axes, const Shape& b_axes);

/// The dot products of the vectors along `axis` of each operand. The other axes broadcast.
Tensor vecdot(const Tensor& a, const Tensor& b, int64_t axis = -1);

}  // namespace reel

#pragma GCC visibility pop
