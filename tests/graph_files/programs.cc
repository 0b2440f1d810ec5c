#include "tests/graph_files/programs.h"

#include <cmath>

#include "reel/reel.h"

namespace reel::testing {
namespace {

using Body = std::function<TensorList(const TensorList&)>;

// The results, and then the gradients of their weighted sum, which bring in the backward ops.
Body with_gradients(const Body& body) {
  return [=](const TensorList& arguments) {
    GradientTape tape;
    tape.watch(arguments);
    TensorList results = body(arguments);
    TensorList seeds;
    for (const Tensor& result : results) seeds.push_back(wave(result.shape(), 3, result.dtype()));
    for (const Tensor& gradient : tape.gradient(results, arguments, seeds)) results.push_back(gradient);
    return results;
  };
}

TensorList arithmetic(const TensorList& in) {
  const Tensor &a = in[0], &b = in[1];
  const Tensor positive = abs(a) + 0.5;
  return {a - b,           a * b,
          b / positive,    floor_divide(a, b),
          remainder(a, b), pow(positive, b),
          maximum(a, b),   minimum(a, b),
          -sign(a),        exp(a),
          log(positive),   expm1(a),
          log1p(positive), sqrt(positive),
          rsqrt(positive), sin(a),
          cos(a),          erf(a),
          a == a[0],       a != a[0],
          a <= b,          where(a < b, a, b)};
}

TensorList activations(const TensorList& in) {
  const Tensor& x = in[0];
  return {relu(x), sigmoid(x), tanh(x), silu(x), softplus(x), gelu(x), gelu_tanh(x), softmax(x, 1), log_softmax(x, 0)};
}

TensorList conversions(const TensorList& in) {
  TensorList results;
  for (const DType dtype : {DType::boolean, DType::u8, DType::i8, DType::i16, DType::i32, DType::i64, DType::f16,
                            DType::bf16, DType::f32, DType::f64}) {
    results.push_back(in[0].astype(dtype));
  }
  return results;
}

// Captures a tensor of each dtype, a transposed one, a broadcast one and an empty one.
Body constants() {
  TensorList captured = conversions({tensor({0.0, 1.0, 20.0})});
  captured.push_back(transpose(wave({2, 3})));
  captured.push_back(broadcast_to(wave({3, 1}), {2, 3, 4}));
  captured.push_back(zeros({0, 3}));
  return [=](const TensorList&) { return captured; };
}

TensorList reductions(const TensorList& in) {
  const Tensor& x = in[0];
  return {sum(x, {0, 2}, true), sum(x), max(x, 1), min(x, 2, true), argmax(x, 0), argmin(x, 1, true)};
}

TensorList views(const TensorList& in) {
  const Tensor& x = in[0];
  const Tensor indices = tensor({2, -1, 0});
  return {reshape(x, {4, -1}),
          contiguous(transpose(x, {1, 2, 0})),
          broadcast_to(x, {2, 2, 3, 4}) * stop_gradient(x),
          slice(x, 2, Slice(3, 0, -2)),
          slice(x, 1, Slice(1, 1)),
          concat({x, x * 2, x}, 1),
          take(x, indices, 2),
          scatter_add(x, reshape(indices, {1, 3, 1}), x * 3, 1),
          nn::cross_entropy(x[0], tensor({3, 0, 1})),
          matmul(x, matrix_transpose(x))};
}

TensorList convolutions(const TensorList& in) {
  return {conv2d(in[0], in[1], in[2], {.stride = {2, 1}, .padding = {1, 3}, .dilation = {1, 2}, .groups = 2}),
          conv2d(in[0], in[1], {.groups = 2})};
}

TensorList pools(const TensorList& in) {
  return {max_pool2d(in[0], {3, 2}, {.stride = Size2d(1, 2), .padding = {1, 0}}),
          avg_pool2d(in[0], {2, 3}, {.stride = Size2d(2, 1), .padding = {0, 1}, .count_include_pad = false}),
          avg_pool2d(in[0], 2, {.padding = 1})};
}

TensorList norms(const TensorList& in) {
  const NormOptions options{.weight = in[1], .bias = in[2], .eps = 0.25};
  return {batch_norm(in[0], options).output, layer_norm(in[0], {3}, options)};
}

TensorList inference(const TensorList& in) {
  return {batch_norm(in[0], in[1], exp(in[2]), {.weight = in[2], .bias = in[1], .eps = 0.5})};
}

TensorList branches_and_scans(const TensorList& in) {
  const Tensor &xs = in[0], &w = in[1];
  const auto step = [&](const Tensor& carry, const Tensor& x) {
    const Tensor next = cond(x[0] > 0, [&] { return carry * w + x; }, [&] { return sin(carry) - x; });
    return std::pair{next, std::pair{sum(next), next * 2}};
  };
  const auto [last, ys] = scan(step, w, xs, {.reverse = true});
  return {last, ys.first, ys.second};
}

TensorList loops(const TensorList& in) {
  const auto goes_on = [](const Tensor& x) { return sum(x) < 20; };
  return {while_loop(goes_on, [&](const Tensor& x) { return x * 1.5 + exp(in[0]); }, abs(in[0]))};
}

TensorList functions(const TensorList& in) {
  const Tensor &a = in[0], &b = in[1];
  const Tensor positive = abs(a) + 1, bits = (a * 20).astype(DType::i32);
  return {tan(a) + asin(a) + acos(b) * atan(a),
          sinh(a) + cosh(b) * asinh(a) + acosh(positive) + atanh(a),
          log2(positive) * log10(positive),
          floor(a * 3) + ceil(b * 3) * round(a * 5) + trunc(b * 5),
          erfc(a) + erfinv(a) * lgamma(positive) + digamma(positive) * polygamma(2, positive),
          atan2(a, b) + hypot(a, b) * copysign(a, b) + nextafter(a, b),
          logaddexp(a, b) + xlogy(b, positive),
          (bits & 12) + (bits | 5) * (bits ^ 9) + bitwise_left_shift(bits, 2) + bitwise_right_shift(bits, 1)};
}

TensorList selections(const TensorList& in) {
  const Tensor& x = in[0];
  const Tensor indices = tensor({{2, 0, 2}});
  return {scatter(x, indices, x * 2, 1),
          scatter_max(x, indices, -x, 1),
          segment_sum(x, zeros({x.shape()[0]}, DType::i64), 2),
          prod(x, 1, true),
          cumsum(x, 0),
          cumprod(x, 1),
          cummax(x, 0),
          cummin(x, 1),
          top_k(x, 2).values,
          x * searchsorted(sort(x[0]), x, {.right = true})};
}

TensorList linear_algebra(const TensorList& in) {
  const Tensor &tall = in[0], &b = in[1];
  const Tensor a = matmul(transpose(tall), tall) + eye(2);
  return {linalg::solve_triangular(linalg::cholesky(a, {.upper = true}), b, {.upper = true}),
          linalg::solve(a, b),
          linalg::det(a),
          linalg::slogdet(a).logabsdet,
          linalg::qr(tall).r,
          linalg::eigh(a).eigenvectors,
          linalg::svd(tall, {.full_matrices = false}).u,
          linalg::pinv(tall, {.rtol = 0.001})};
}

TensorList transforms(const TensorList& in) {
  const auto doubled = custom_gradient([](const Tensor& x) { return sin(x); },
                                       [](const Tensor&, const Tensor&, const Tensor& slope) { return slope * 2; });
  return {checkpoint([](const Tensor& x) { return sin(x * x); })(in[0]), doubled(in[0])};
}

Program training() {
  const Variable weight(wave({3, 2}));
  optim::AdamW optimizer({weight}, {.learning_rate = 0.1, .betas = {0.5, 0.75}, .eps = 0.125});
  const auto run = [=](const TensorList& in) mutable -> TensorList {
    return {optimizer.minimize([&] { return sum(square(matmul(dropout(in[0], 0.25), weight))); }),
            random::uniform({3}, DType::f64)};
  };
  return {"training", run, {wave({4, 3}, 1)}, {{"weight", weight}}};
}

}  // namespace

GraphFunction Program::graph() const { return trace(run).graph(arguments); }

std::vector<Program> format_1_programs() {
  random::seed(7);
  const TensorList norm_arguments{wave({4, 3}), wave({3}, 1), wave({3}, 2)};
  return {
      {"arithmetic", arithmetic, {wave({2, 3}), wave({3}, 1)}},
      {"activations", with_gradients(activations), {wave({2, 3})}},
      {"conversions", conversions, {tensor({0.0, 1.0, 20.0})}},
      {"constants", constants(), {}},
      {"reductions", reductions, {wave({2, 3, 4})}},
      {"views", with_gradients(views), {wave({2, 3, 4})}},
      {"convolutions", with_gradients(convolutions), {wave({2, 4, 5, 6}), wave({6, 2, 2, 3}, 1), wave({6}, 2)}},
      {"pools", with_gradients(pools), {wave({1, 2, 5, 6})}},
      {"norms", with_gradients(norms), norm_arguments},
      {"inference", inference, norm_arguments},
      {"branches and scans", with_gradients(branches_and_scans), {wave({5, 2}), wave({2}, 1)}},
      {"loops", with_gradients(loops), {wave({2})}},
      training(),
  };
}

std::vector<Program> programs() {
  std::vector<Program> all = format_1_programs();
  const auto attention = [](const TensorList& in) -> TensorList {
    return {scaled_dot_product_attention(in[0], in[1], in[1], {.causal = true, .scale = 0.75}),
            scaled_dot_product_attention(in[0], in[1], in[1], {.mask = in[2]})};
  };
  all.push_back({"attention", with_gradients(attention), {wave({2, 3, 2}), wave({2, 4, 2}, 1), wave({3, 4}, 2)}});
  const auto extended_attention = [](const TensorList& in) -> TensorList {
    return {scaled_dot_product_attention(in[0], in[1], in[1], {.causal = true, .window = 2, .key_lengths = tensor(3)})};
  };
  all.push_back(
      {"extended attention", with_gradients(extended_attention), {wave({1, 4, 3, 2}), wave({1, 2, 4, 2}, 1)}});
  const auto dropped_attention = [](const TensorList& in) -> TensorList {
    return {scaled_dot_product_attention(in[0], in[0], in[0], {.mask = in[1], .dropout = 0.25})};
  };
  all.push_back({"attention with dropout", with_gradients(dropped_attention), {wave({2, 3, 2}), wave({3, 3}, 1)}});
  const auto more_products = [weight = quantize(wave({3, 3}), {.bits = 4})](const TensorList& in) -> TensorList {
    return {linalg::lstsq(transpose(linear(in[0], weight)), in[1])};
  };
  all.push_back({"more products", with_gradients(more_products), {wave({2, 3}), wave({3}, 1)}});
  const nn::LSTM lstm(2, 3);
  const nn::GRU gru(3, 4, {.bidirectional = true});
  const auto recurrent = [=](const TensorList& in) -> TensorList {
    return {nn::cross_entropy(gru(lstm(in[0]).output).output[0], tensor({7, 0}))};
  };
  all.push_back({"recurrent layers", with_gradients(recurrent), {wave({3, 2, 2})}});
  all.push_back({"functions", functions, {wave({2, 3}), wave({3}, 1)}});
  const auto more_activations = [](const TensorList& in) -> TensorList { return {mish(in[0])}; };
  all.push_back({"more activations", with_gradients(more_activations), {wave({2, 3})}});
  const auto narrowed = [](const TensorList& in) -> TensorList { return {maximum(in[0], in[1])}; };
  all.push_back({"a narrowed integer", narrowed, {tensor({0, 5, 200}, DType::u8), tensor(3)}});
  all.push_back({"selections", with_gradients(selections), {wave({2, 3})}});
  all.push_back({"linear algebra", with_gradients(linear_algebra), {wave({3, 2}), wave({2}, 1)}});
  all.push_back({"transforms", with_gradients(transforms), {wave({3})}});
  all.push_back({"second derivatives of loops", with_gradients(with_gradients(loops)), {wave({2})}});
  // Half precision and f64 have kernels, and dtypes of statistics, of their own.
  for (const DType dtype : {DType::bf16, DType::f64}) {
    const auto layers = [](const TensorList& in) -> TensorList {
      return {layer_norm(batch_norm(avg_pool2d(max_pool2d(conv2d(in[0], in[1]), 2), 1)).output, {2})};
    };
    all.push_back({"layers in " + std::string(format_as(dtype)),
                   with_gradients(layers),
                   {wave({2, 1, 5, 5}, 0, dtype), wave({2, 1, 2, 2}, 1, dtype)}});
  }
  const auto to_unsigned = [](const TensorList& in) -> TensorList {
    return {in[0].astype(DType::u16), in[0].astype(DType::u32), in[0].astype(DType::u64)};
  };
  all.push_back({"unsigned integers", to_unsigned, {tensor({0.0, 1.0, 40'000.0})}});
  return all;
}

Program all_in_one(const std::vector<Program>& parts) {
  Program whole{"all in one"};
  for (const Program& part : parts) {
    whole.arguments.insert(whole.arguments.end(), part.arguments.begin(), part.arguments.end());
    whole.names.insert(whole.names.end(), part.names.begin(), part.names.end());
  }
  whole.run = [=](const TensorList& arguments) {
    TensorList results;
    auto next = arguments.begin();
    for (const Program& part : parts) {
      const auto first = std::exchange(next, next + std::ssize(part.arguments));
      for (const Tensor& result : part.run({first, next})) results.push_back(result);
    }
    return results;
  };
  return whole;
}

Tensor wave(const Shape& shape, double phase, DType dtype) {
  std::vector<double> values(TensorSpec{shape}.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(0.3 + phase + 1.7 * static_cast<double>(i));
  return from_vector(values, shape).astype(dtype);
}

}  // namespace reel::testing
