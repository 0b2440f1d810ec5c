// The list of primitive ops, and the structs of their attributes: what an op's record and its kernels both need.
// Each record stands in the source file of its family, beside the op's public function.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "reel/core/op.h"
#include "reel/ops/size2d.h"

// OP(name) declares a primitive.
//
// REAL(name, cost, (operands), formula, definitions...) declares an elementwise primitive on floats, and gives the one
// formula from which every device makes its kernel. The op has up to three operands. Its cost is `cheap` if the formula
// takes about as long as a copy, and otherwise `costly`. The optional definitions name values that the formula uses
// more than once, and each definition may use those before it.
//
// The CPU computes a formula on vectors, and a GPU on scalars, so a formula may use only this vocabulary:
//
//   numbers      T(0.5), for a literal or an expression of the constants below
//   operators    + - * /, and conditions made of == < <= > >= &&
//   selection    where(condition, a, b), zero_where(condition, x), and maximum and minimum, which keep NaN
//   FMA          mul_add(a, b, c) is a * b + c, and neg_mul_add(a, b, c) is c - a * b. Only the CPU fuses them
//   from <cmath> abs sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 hypot sinh cosh tanh asinh
//                acosh atanh erf erfc lgamma floor ceil trunc copysign nextafter, and round, which rounds ties to even
//   others       sigmoid erfinv digamma polygamma, and fast_erf, whose error is small only beside 1
//
// The vocabulary is defined in device/cpu/simd/{real,special}_functions-inl.h and device/cuda/source/formulas.cuh.
#define REEL_FORMULA_CONSTANTS                                                                         \
  constexpr double sqrt2 = 1.4142135623730951, inv_sqrt2 = 1 / sqrt2, inv_sqrtpi = 0.5641895835477563; \
  constexpr double gelu_k = 2 * sqrt2 * inv_sqrtpi, gelu_c = 0.044715;

// clang-format off
#define REEL_PRIMITIVES(OP, REAL)                                                                                      \
  /* Arithmetic, comparisons and bits. These take integers too, so each device has its own formulas for them. */       \
  OP(add) OP(subtract) OP(multiply) OP(floor_divide) OP(remainder) OP(pow) OP(maximum) OP(minimum)                     \
  OP(negative) OP(abs) OP(sign) OP(relu) OP(equal) OP(not_equal) OP(less) OP(less_equal) OP(where) OP(check_fit)       \
  OP(bitwise_and) OP(bitwise_or) OP(bitwise_xor) OP(bitwise_left_shift) OP(bitwise_right_shift)                        \
  /* Real functions */                                                                                                 \
  REAL(divide, cheap, (a, b), a / b)                                                                                   \
  REAL(sqrt, cheap, (x), sqrt(x))                                                                                      \
  REAL(rsqrt, cheap, (x), T(1) / sqrt(x))                                                                              \
  REAL(exp, costly, (x), exp(x))                                                                                       \
  REAL(expm1, costly, (x), expm1(x))                                                                                   \
  REAL(log, costly, (x), log(x))                                                                                       \
  REAL(log1p, costly, (x), log1p(x))                                                                                   \
  REAL(log2, costly, (x), log2(x))                                                                                     \
  REAL(log10, costly, (x), log10(x))                                                                                   \
  /* Trigonometry */                                                                                                   \
  REAL(sin, costly, (x), sin(x))                                                                                       \
  REAL(cos, costly, (x), cos(x))                                                                                       \
  REAL(tan, costly, (x), tan(x))                                                                                       \
  REAL(asin, costly, (x), asin(x))                                                                                     \
  REAL(acos, costly, (x), acos(x))                                                                                     \
  REAL(atan, costly, (x), atan(x))                                                                                     \
  REAL(sinh, costly, (x), sinh(x))                                                                                     \
  REAL(cosh, costly, (x), cosh(x))                                                                                     \
  REAL(tanh, costly, (x), tanh(x))                                                                                     \
  REAL(asinh, costly, (x), asinh(x))                                                                                   \
  REAL(acosh, costly, (x), acosh(x))                                                                                   \
  REAL(atanh, costly, (x), atanh(x))                                                                                   \
  REAL(atan2, costly, (y, x), atan2(y, x))                                                                             \
  REAL(hypot, costly, (x, y), hypot(x, y))                                                                             \
  /* Special functions */                                                                                              \
  REAL(erf, costly, (x), erf(x))                                                                                       \
  REAL(erfc, costly, (x), erfc(x))                                                                                     \
  REAL(erfinv, costly, (x), erfinv(x))                                                                                 \
  REAL(lgamma, costly, (x), lgamma(x))                                                                                 \
  REAL(digamma, costly, (x), digamma(x))                                                                               \
  REAL(polygamma, costly, (order, x), polygamma(order, x))                                                             \
  REAL(logaddexp, costly, (a, b), maximum(a, b) + log1p(exp(-gap)),                                                    \
       gap = zero_where(a == b, abs(a - b))) /* Equal infinities have no difference. */                                \
  REAL(xlogy, costly, (x, y), zero_where(x == T(0) && y == y, x * log(y)))                                             \
  /* Rounding */                                                                                                       \
  REAL(floor, cheap, (x), floor(x))                                                                                    \
  REAL(ceil, cheap, (x), ceil(x))                                                                                      \
  REAL(round, cheap, (x), round(x))                                                                                    \
  REAL(trunc, cheap, (x), trunc(x))                                                                                    \
  REAL(copysign, cheap, (x, sign), copysign(x, sign))                                                                  \
  REAL(nextafter, cheap, (x, target), nextafter(x, target))                                                            \
  /* Activations. A backward op takes a gradient g, and the forward op's input x or output y. */                       \
  REAL(relu_backward, cheap, (g, y), zero_where(y <= T(0), g))                                                         \
  REAL(sigmoid, costly, (x), sigmoid(x))                                                                               \
  REAL(sigmoid_backward, cheap, (g, y), g * y * (T(1) - y))                                                            \
  REAL(tanh_backward, cheap, (g, y), g * neg_mul_add(y, y, T(1)))                                                      \
  REAL(softplus, costly, (x), maximum(x, T(0)) + log1p(exp(-abs(x))))                                                  \
  REAL(silu, costly, (x), x * sigmoid(x))                                                                              \
  REAL(silu_backward, costly, (g, x), g * (s * mul_add(x, T(1) - s, T(1))), s = sigmoid(x))                            \
  /* tanh(softplus(x)) equals n / (n + 2), in which nothing cancels. It rounds to 1 from x = 20 on. */                 \
  REAL(mish, costly, (x), x * (n / (n + T(2))), e = exp(minimum(x, T(20))), n = e * (e + T(2)))                        \
  REAL(mish_backward, costly, (g, x), g * mul_add(x * s, sech * sech, s * (T(1) + c) / q),                             \
       s = sigmoid(x), c = sigmoid(-x), q = mul_add(c, c, T(1)), sech = T(2) * c / q)                                  \
  REAL(gelu, costly, (x), T(0.5) * x * (T(1) + fast_erf(x * T(inv_sqrt2))))                                            \
  REAL(gelu_backward, costly, (g, x), g * mul_add(x, density, T(0.5) * (T(1) + fast_erf(x * T(inv_sqrt2)))),           \
       density = exp(T(-0.5) * x * x) * T(inv_sqrtpi * inv_sqrt2))                                                     \
  /* (1 + tanh(u)) / 2 equals sigmoid(2u), which loses no digits for negative u. */                                    \
  REAL(gelu_tanh, costly, (x), x * sigmoid(x * mul_add(x * x, T(gelu_k * gelu_c), T(gelu_k))))                         \
  REAL(gelu_tanh_backward, costly, (g, x),                                                                             \
       g * mul_add(z * mul_add(z * z, T(3 * gelu_k * gelu_c), T(gelu_k)), s * (T(1) - s), s),                          \
       z = where(abs(x) > T(20), copysign(T(20), x), x), /* The slope is flat there, and x^3 could overflow. */        \
       s = sigmoid(z * mul_add(z * z, T(gelu_k * gelu_c), T(gelu_k))))                                                 \
  /* Views, copies and conversions */                                                                                  \
  OP(reshape) OP(transpose) OP(broadcast_to) OP(stop_gradient) OP(contiguous) OP(astype)                               \
  OP(slice) OP(slice_backward) OP(concat)                                                                              \
  /* Indexing and sorting */                                                                                           \
  OP(gather) OP(scatter) OP(scatter_add) OP(scatter_max) OP(argsort) OP(searchsorted)                                  \
  /* Reductions and running totals */                                                                                  \
  OP(sum) OP(prod) OP(max) OP(min) OP(argmax) OP(argmin) OP(cumsum) OP(recurrence) OP(running_extreme)                 \
  /* Linear algebra */                                                                                                 \
  OP(matmul) OP(cholesky) OP(solve_triangular) OP(lu) OP(lu_solve) OP(cofactors) OP(qr) OP(eigh) OP(svd) OP(pinv)      \
  OP(cholesky_backward) OP(lstsq) OP(quantized_matmul)                                                                 \
  /* Convolution and pooling */                                                                                        \
  OP(conv2d) OP(conv2d_backward_input) OP(conv2d_backward_weight)                                                      \
  OP(max_pool2d) OP(max_pool2d_backward) OP(avg_pool2d) OP(avg_pool2d_backward)                                        \
  /* Networks */                                                                                                       \
  OP(batch_norm) OP(batch_norm_backward) OP(batch_norm_inference) OP(layer_norm) OP(layer_norm_backward)               \
  OP(softmax) OP(softmax_backward) OP(log_softmax) OP(log_softmax_backward)                                            \
  OP(attention) OP(attention_backward) OP(cross_entropy) OP(cross_entropy_backward) OP(rnn) OP(rnn_backward)           \
  OP(extended_attention) OP(extended_attention_backward) OP(attention_dropout) OP(adamw_update) OP(random_uniform)
// clang-format on

namespace reel::prim {

#define REEL_DECLARE_PRIMITIVE(name, ...) extern const Op name;
REEL_PRIMITIVES(REEL_DECLARE_PRIMITIVE, REEL_DECLARE_PRIMITIVE)
#undef REEL_DECLARE_PRIMITIVE

/// Every primitive.
std::span<const Op* const> all();

}  // namespace reel::prim

namespace reel {

/// The op behind Tensor::to. It is not a primitive: it belongs to no one device, so it has no kernel, and graph files
/// never hold it.
extern const Op transfer_op;

/// Takes (value, previous), and returns `value` with the derivatives of `previous`. So when a graph writes a Variable
/// and reads it again, the gradient goes to the Variable, and not to the value that was written.
extern const Op overwrite_op;

// The attribute structs follow. Their axes are never negative. Released graph files depend on the order and the types
// of what each fields() lists, so do not change those. The attributes of linear algebra are in ops/linalg/attributes.h,
// and those of attention in ops/networks/attention_call.h.

/// sum, prod, max, min, argmax, argmin.
struct ReduceAttrs {
  AxisSet axes;
  Flag keepdims;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(ReduceAttrs, axes), REEL_FIELD(ReduceAttrs, keepdims)};
  }
};

/// concat, cumsum, recurrence, softmax, log_softmax and their backward ops.
struct AxisAttrs {
  int64_t axis;

  static constexpr auto fields() { return std::array{REEL_FIELD(AxisAttrs, axis)}; }
};

/// running_extreme: for each element, the i64 position on the axis of the largest or smallest element up to it. A NaN
/// beats every number. Of equal elements, and of NaNs, the last one wins.
struct ExtremeAttrs {
  int64_t axis;
  Flag largest;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(ExtremeAttrs, axis), REEL_FIELD(ExtremeAttrs, largest)};
  }
};

/// slice and slice_backward: `count` positions from `start`, `step` apart, on an axis of size `extent`.
struct SliceAttrs {
  int64_t axis;
  int64_t extent;
  int64_t start;
  int64_t count;
  int64_t step;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(SliceAttrs, axis), REEL_FIELD(SliceAttrs, extent), REEL_FIELD(SliceAttrs, start),
                      REEL_FIELD(SliceAttrs, count), REEL_FIELD(SliceAttrs, step)};
  }
};

/// gather and the scatters. Their other axes are already broadcast.
struct GatherAttrs {
  int64_t axis;
  Flag labels = false;  ///< The indices are class labels, which do not count from the end.

  static constexpr auto fields() { return std::array{REEL_FIELD(GatherAttrs, axis), REEL_FIELD(GatherAttrs, labels)}; }
};

/// argsort: the i64 positions of the first `count` elements of a stable sort along the axis.
struct SortAttrs {
  int64_t axis;
  Flag descending;
  int64_t count;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(SortAttrs, axis), REEL_FIELD(SortAttrs, descending), REEL_FIELD(SortAttrs, count)};
  }
};

/// searchsorted takes (sorted, values), which have the same leading axes. It returns where each value belongs on the
/// last axis of `sorted`.
struct SearchAttrs {
  Flag right;  ///< Place a value after the elements that equal it, instead of before them.

  static constexpr auto fields() { return std::array{REEL_FIELD(SearchAttrs, right)}; }
};

/// How a window moves over an image.
struct Window {
  Size2d image;
  Size2d kernel;
  Size2d stride;
  Size2d padding;
  Size2d dilation = 1;

  /// The number of positions that the window takes, which is the size of the output.
  Size2d output() const {
    return {(image.height + 2 * padding.height - dilation.height * (kernel.height - 1) - 1) / stride.height + 1,
            (image.width + 2 * padding.width - dilation.width * (kernel.width - 1) - 1) / stride.width + 1};
  }
};

/// conv2d and its backward ops.
struct ConvAttrs {
  Window window;
  int64_t groups;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(ConvAttrs, window.image),    REEL_FIELD(ConvAttrs, window.kernel),
                      REEL_FIELD(ConvAttrs, window.stride),   REEL_FIELD(ConvAttrs, window.padding),
                      REEL_FIELD(ConvAttrs, window.dilation), REEL_FIELD(ConvAttrs, groups)};
  }
};

/// The pools and their backward ops.
struct PoolAttrs {
  Window window;
  Flag count_include_pad = true;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(PoolAttrs, window.image), REEL_FIELD(PoolAttrs, window.kernel),
                      REEL_FIELD(PoolAttrs, window.stride), REEL_FIELD(PoolAttrs, window.padding),
                      REEL_FIELD(PoolAttrs, count_include_pad)};
  }
};

/// The norms and their backward ops.
struct NormAttrs {
  double eps;

  static constexpr auto fields() { return std::array{REEL_FIELD(NormAttrs, eps)}; }
};

/// quantized_matmul takes a matrix `x`, and the codes and the ranges of a QuantizedMatrix `w`. It returns `x` times the
/// transpose of `w`, or with `backward`, `x` times `w`.
struct QuantizedAttrs {
  int64_t bits;
  int64_t columns;
  Flag backward = false;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(QuantizedAttrs, bits), REEL_FIELD(QuantizedAttrs, columns),
                      REEL_FIELD(QuantizedAttrs, backward)};
  }
};

// cross_entropy takes logits [examples, classes] and i64 labels [examples], and returns each example's loss in the
// compute dtype. cross_entropy_backward takes (gradient, logits, labels), and returns the gradient of the logits.
// Neither op has attributes.

/// rnn takes (projected, weight, bias, initial, active), and returns the state after each step, and `recurrent`.
/// rnn_backward takes a gradient, rnn's five inputs and rnn's two outputs. It returns the gradients of `projected`,
/// `recurrent` and `initial`.
///
///   projected, recurrent   [steps, batch, gates * hidden]: the gates' terms from the input, and from the last state
///   weight, bias           [gates * hidden, hidden] and [gates * hidden], which make `recurrent`
///   a state                [batch, parts * hidden]: the hidden state, and then an LSTM's cell state
///   active                 bool [steps, batch]. Where it is false, the state stays as it is
struct RnnAttrs {
  Flag is_lstm;  ///< False for a GRU. The gates are in PyTorch's order.

  int64_t gates() const { return is_lstm ? 4 : 3; }
  int64_t parts() const { return is_lstm ? 2 : 1; }

  static constexpr auto fields() { return std::array{REEL_FIELD(RnnAttrs, is_lstm)}; }
};

/// random_uniform, whose input is the generator's state and whose output is a vector.
struct RandomAttrs {
  int64_t count;
  DTypeAttr dtype;

  static constexpr auto fields() { return std::array{REEL_FIELD(RandomAttrs, count), REEL_FIELD(RandomAttrs, dtype)}; }
};

/// adamw_update takes (parameter, first moment, second moment, gradient, decay, step size, variance scale), and returns
/// the new parameter and moments. The last three inputs change with every step, so they are 0-d tensors.
struct AdamWAttrs {
  double beta1;
  double beta2;
  double eps;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(AdamWAttrs, beta1), REEL_FIELD(AdamWAttrs, beta2), REEL_FIELD(AdamWAttrs, eps)};
  }
};

}  // namespace reel
