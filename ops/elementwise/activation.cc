#include "reel/ops/activation.h"

#include <numbers>

#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/one_pass.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/real_functions.h"

namespace reel {
namespace {

// Runs a fused backward op, whose inputs are a gradient and the forward op's output or input.
Tensor backward(const Op& op, Operand grad, Operand saved) { return apply(op, saved.dtype(), grad, saved); }

Tensor silu_slope(const Tensor& x) {
  const Tensor s = sigmoid(x);
  return s * (1 + x * (1 - s));
}

// With c = sigmoid(-x), the tanh of softplus(x) is (1 - c^2) / (1 + c^2), and its sech is 2c / (1 + c^2). These cannot
// overflow, and the square of sech keeps the digits that 1 - tanh^2 would lose.
Tensor mish_slope(const Tensor& x) {
  const Tensor s = sigmoid(x), c = sigmoid(-x), q = 1 + square(c);
  return s * (1 + c) / q + x * s * square(2 * c / q);
}

Tensor gelu_slope(const Tensor& x) {
  constexpr double inv_sqrt2 = 1 / std::numbers::sqrt2;
  Tensor density = exp(-0.5 * square(x)) * (std::numbers::inv_sqrtpi * inv_sqrt2);
  return 0.5 * (1 + erf(x * inv_sqrt2)) + x * std::move(density);
}

// gelu_tanh(x) is x * sigmoid(k * (x + c * x^3)).
Tensor gelu_tanh_slope(const Tensor& given) {
  constexpr double k = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double c = 0.044715;
  const Tensor x = minimum(maximum(given, -20), 20);  // The slope is constant beyond 20, and x^3 could overflow.
  const Tensor x2 = square(x);
  const Tensor s = sigmoid(x * (k + k * c * x2));
  return s + backward(prim::sigmoid_backward, x * (k + 3 * k * c * x2), s);
}

// The record of a backward op that multiplies a gradient by an activation's slope in one pass. The op is differentiated
// through its decomposition, which calls `Slope`.
template <Tensor (*Slope)(const Tensor&)>
constexpr Op backward_op(std::string_view name) {
  Op op = binary_real_op(name);
  op.decompose = [](const Call& call) -> Tensors {
    return {(in_compute_dtype(call[0]) * Slope(in_compute_dtype(call[1]))).astype(call[0].dtype())};
  };
  return op;
}

template <const Op& Backward>
Tensor by_input(Vjp& v) {
  return backward(Backward, v.take_grad(), v.input(0));
}

// These take `x` and a number. The inner `where` of elu keeps an overflow of the unused branch out of the gradient.
constexpr Op leaky_relu_op =
    one_pass_op(binary_op("leaky_relu", keep::inputs,
                          wide([](Vjp& v) { return where(v.input(0) > 0, v.grad(), v.grad() * v.input(1)); })),
                [](const Call& call) -> Tensors {
                  const Tensor x = in_compute_dtype(call[0]);
                  return {where(x > 0, x, x * call[1]).astype(call[0].dtype())};
                });

constexpr Op elu_op = one_pass_op(
    binary_op("elu", keep::inputs, wide([](Vjp& v) {
                const Tensor positive = v.input(0) > 0;
                return where(positive, v.grad(), v.grad() * v.input(1) * exp(where(positive, 0, v.input(0))));
              })),
    [](const Call& call) -> Tensors {
      const Tensor x = in_compute_dtype(call[0]), positive = x > 0;
      return {where(positive, x, call[1] * expm1(where(positive, 0, x))).astype(call[0].dtype())};
    });

Tensor with_parameter(const Op& op, const Tensor& given, Operand number) {
  const Tensor x = given.astype(floating(given.dtype()));
  number.convert(compute_dtype(x.dtype()), x);
  return in_one_pass(op, {&x, &number.tensor()});
}

}  // namespace

constinit const Op prim::relu =
    unary_op("relu", keep::outputs, [](Vjp& v) { return backward(prim::relu_backward, v.take_grad(), v.output()); });
constinit const Op prim::relu_backward = binary_real_op(
    "relu_backward", keep::input(1), [](Vjp& v) { return backward(prim::relu_backward, v.take_grad(), v.input(1)); });
Tensor relu(Operand x) { return apply(prim::relu, x.dtype(), x); }

constinit const Op prim::sigmoid = unary_real_op(
    "sigmoid", keep::outputs, [](Vjp& v) { return backward(prim::sigmoid_backward, v.take_grad(), v.output()); });
constinit const Op prim::sigmoid_backward = binary_real_op(
    "sigmoid_backward", keep::inputs,
    [](Vjp& v) { return backward(prim::sigmoid_backward, v.take_grad(), v.input(1)); },
    wide([](Vjp& v) { return v.take_grad() * v.input(0) * (1 - 2 * v.input(1)); }));
Tensor sigmoid(Operand x) { return apply(prim::sigmoid, floating(x.dtype()), x); }

constinit const Op prim::tanh = unary_real_op(
    "tanh", keep::outputs, [](Vjp& v) { return backward(prim::tanh_backward, v.take_grad(), v.output()); });
constinit const Op prim::tanh_backward = binary_real_op(
    "tanh_backward", keep::inputs, [](Vjp& v) { return backward(prim::tanh_backward, v.take_grad(), v.input(1)); },
    wide([](Vjp& v) { return v.take_grad() * v.input(0) * (-2 * v.input(1)); }));
Tensor tanh(Operand x) { return apply(prim::tanh, floating(x.dtype()), x); }

constinit const Op prim::silu = unary_real_op("silu", keep::inputs, by_input<silu_backward>);
constinit const Op prim::silu_backward = backward_op<silu_slope>("silu_backward");
Tensor silu(Operand x) { return apply(prim::silu, floating(x.dtype()), x); }

constinit const Op prim::softplus =
    unary_real_op("softplus", keep::inputs, wide([](Vjp& v) { return v.take_grad() * reel::sigmoid(v.input(0)); }));
Tensor softplus(Operand x) { return apply(prim::softplus, floating(x.dtype()), x); }

constinit const Op prim::mish = unary_real_op("mish", keep::inputs, by_input<mish_backward>);
constinit const Op prim::mish_backward = backward_op<mish_slope>("mish_backward");
Tensor mish(Operand x) { return apply(prim::mish, floating(x.dtype()), x); }

constinit const Op prim::gelu = unary_real_op("gelu", keep::inputs, by_input<gelu_backward>);
constinit const Op prim::gelu_backward = backward_op<gelu_slope>("gelu_backward");
Tensor gelu(Operand x) { return apply(prim::gelu, floating(x.dtype()), x); }

constinit const Op prim::gelu_tanh = unary_real_op("gelu_tanh", keep::inputs, by_input<gelu_tanh_backward>);
constinit const Op prim::gelu_tanh_backward = backward_op<gelu_tanh_slope>("gelu_tanh_backward");
Tensor gelu_tanh(Operand x) { return apply(prim::gelu_tanh, floating(x.dtype()), x); }

Tensor log_sigmoid(Operand x) {
  x.convert(floating(x.dtype()));  // Negating an integer could wrap around.
  return -softplus(-std::move(x));
}

Tensor leaky_relu(const Tensor& x, double negative_slope) { return with_parameter(leaky_relu_op, x, negative_slope); }

Tensor elu(const Tensor& x, double alpha) { return with_parameter(elu_op, x, alpha); }

}  // namespace reel
