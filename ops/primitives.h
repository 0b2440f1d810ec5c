// The list of primitive ops. Each one's record stands in the file of its family, beside its public function.
#pragma once

#include <span>

#include "reel/core/op.h"

// clang-format off
#define REEL_PRIMITIVES(X)                                                                                            \
  /* arithmetic */    X(add) X(subtract) X(multiply) X(divide) X(floor_divide) X(remainder) X(pow) X(maximum)         \
                      X(minimum) X(negative) X(abs) X(sign)                                                           \
  /* real functions */ X(exp) X(log) X(expm1) X(log1p) X(sqrt) X(rsqrt) X(sin) X(cos) X(erf)                          \
                      X(log2) X(log10)                                                                                \
  /* trigonometry */  X(tan) X(asin) X(acos) X(atan) X(atan2) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh) X(hypot)     \
  /* special */       X(erfc) X(erfinv) X(lgamma) X(digamma) X(polygamma) X(logaddexp) X(xlogy)                       \
  /* rounding */      X(floor) X(ceil) X(round) X(trunc) X(copysign) X(nextafter)                                     \
  /* bitwise */       X(bitwise_and) X(bitwise_or) X(bitwise_xor) X(bitwise_left_shift) X(bitwise_right_shift)        \
  /* comparison */    X(equal) X(not_equal) X(less) X(less_equal) X(where)                                            \
  /* activation */    X(relu) X(relu_backward) X(sigmoid) X(sigmoid_backward) X(tanh) X(tanh_backward) X(silu)        \
                      X(silu_backward) X(softplus) X(gelu) X(gelu_backward) X(gelu_tanh) X(gelu_tanh_backward)        \
  /* conversion */    X(astype) X(check_fit)                                                                          \
  /* reduction */     X(sum) X(max) X(min) X(argmax) X(argmin)                                                        \
  /* view */          X(reshape) X(transpose) X(broadcast_to) X(stop_gradient) X(contiguous)                          \
  /* slicing */       X(slice) X(slice_backward) X(concat)                                                            \
  /* gather */        X(gather) X(scatter_add)                                                                        \
  /* scatter */       X(scatter) X(scatter_max)                                                                       \
  /* cumulative */    X(prod) X(cumsum) X(recurrence)                                                                 \
  /* sorting */       X(argsort) X(searchsorted)                                                                      \
  /* matmul */        X(matmul)                                                                                       \
  /* convolution */   X(conv2d) X(conv2d_backward_input) X(conv2d_backward_weight)                                    \
  /* pooling */       X(max_pool2d) X(max_pool2d_backward) X(avg_pool2d) X(avg_pool2d_backward)                       \
  /* normalization */ X(batch_norm) X(batch_norm_backward) X(batch_norm_inference) X(layer_norm)                      \
                      X(layer_norm_backward)                                                                          \
  /* softmax */       X(softmax) X(softmax_backward) X(log_softmax) X(log_softmax_backward)                           \
  /* attention */     X(attention) X(attention_backward)                                                              \
  /* loss */          X(cross_entropy) X(cross_entropy_backward)                                                      \
  /* recurrent */     X(rnn) X(rnn_backward)                                                                          \
  /* random */        X(random_uniform)                                                                               \
  /* update */        X(adamw_update)
// clang-format on

namespace reel::prim {

#define REEL_DECLARE_PRIMITIVE(name) extern const Op name;
REEL_PRIMITIVES(REEL_DECLARE_PRIMITIVE)
#undef REEL_DECLARE_PRIMITIVE

/// Every primitive, those of linalg/primitives.h included.
std::span<const Op* const> all();

}  // namespace reel::prim

namespace reel {

/// Tensor::to. It is no primitive: it has no kernel, since it belongs to no one device, and no graph file holds it.
extern const Op transfer_op;

/// (value, previous): the value, with the derivatives of `previous`. So the gradient of what is read from a Variable
/// belongs to the Variable, and not to what a graph has written to it.
extern const Op overwrite_op;

}  // namespace reel
