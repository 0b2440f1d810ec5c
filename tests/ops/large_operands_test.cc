// Some eager ops take another path for large operands. Each is compared with the same op on small pieces, which the op
// table checks against PyTorch, or with a formula in f64.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>
#include <functional>

#include "reel/reel.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors& in)>;

// The gradients for some fixed weights of the result, and then the result.
Tensors gradients_and_value(const Function& f, const Tensors& in) {
  GradientTape tape;
  tape.watch(in);
  const Tensor y = f(in);
  Tensors all = tape.gradient(sum(y * reshape(arange(y.size()) % 3 + 1, y.shape()).astype(y.dtype())), in);
  all.push_back(y);
  return all;
}

TEST_CASE("a formula that runs in one pass gives what its steps give") {
  random::seed(1);
  const DType dtype = GENERATE(DType::f32, DType::f64, DType::bf16, DType::f16);
  const Tensor special = tensor({0.0, -0.0, 1.0, -0.5, HUGE_VAL, -HUGE_VAL, std::nan("")}, dtype);
  const Tensor x = reshape(concat({special, random::normal({5 * 999 - 7}, dtype)}), {5, 999});
  const Tensors in{x, transpose(random::normal({999, 5}, dtype))};
  const Function functions[] = {
      [](const Tensors& v) { return leaky_relu(v[0], 0.1) + v[1]; },
      [](const Tensors& v) { return elu(v[0], 0.7) + elu(v[1]); },
      [](const Tensors& v) { return clip(v[0], -0.5, 1) + clip(v[0], v[1], 0.25) + clip(v[1], v[0], abs(v[1] - 1)); },
      [](const Tensors& v) { return (v[0] * 0.1 + 1e-3) / 3 + (0.3 - v[1]) * (7 / v[1]); },
      [](const Tensors& v) { return pow(v[0], 3) + pow(abs(v[0]), v[1]); },
      [](const Tensors& v) { return atan2(v[0], v[1]) + erf(v[0]) / v[1] + softplus(v[1]); },
  };
  for (const Function& f : functions) {
    CAPTURE(&f - functions, format_as(dtype));
    const Tensors whole = gradients_and_value(f, in);
    expect_equal(f(in), whole.back());
    const Tensor tangent = jvp(f, in, in).second;
    for (int64_t row = 0; row < 5; ++row) {
      const Tensors rows{in[0][row], in[1][row]}, piece = gradients_and_value(f, rows);
      for (size_t i = 0; i < piece.size(); ++i) {
        const Tensor known = isfinite(piece[i]);
        expect_equal(isfinite(whole[i][row]), known);
        expect_close(where(known, whole[i][row], 0), where(known, piece[i], 0));
      }
      expect_equal(whole.back()[row], piece.back());
      expect_equal(isnan(tangent[row]), isnan(jvp(f, rows, rows).second));
    }
  }
}

TEST_CASE("a formula that runs in one pass has the derivatives of its steps to the second order, and under vmap") {
  const Tensor x = linspace(-3, 3, 5000, {.dtype = DType::f64});
  const auto f = [](const Tensor& v) { return sum(elu(v, 2) * leaky_relu(v, 0.5)); };
  const Tensor expected = where(x > 0, 2, exp(x) * (2 + x));
  expect_close(grad([&](const Tensor& v) { return sum(grad(f)(v)); })(x), expected);
  expect_close(jvp(grad(f), x, ones_like(x)).second, expected);
  expect_close(vmap(grad(f))(stack({x, x}))[1], grad(f)(x));
  expect_close(trace(grad(f))(x), grad(f)(x));
}

TEST_CASE("remainder and floor_divide of floats are exact") {
  random::seed(2);
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const auto spread = [&](double binades) {
    return (random::normal({4000}, DType::f64) * exp(random::normal({4000}, DType::f64) * binades)).astype(dtype);
  };
  // Near multiples of `b` are where the quotient rounds up to an integer.
  const Tensor b = tile(spread(1), {4}), multiples = round(spread(2) * 9) * b[Slice(0, 4000)];
  const Tensor a = concat({spread(2), spread(12), multiples, nextafter(multiples, 0)});
  const std::vector<double> left = a.to_vector<double>(), right = b.to_vector<double>();
  std::vector<double> rests, quotients;
  for (size_t i = 0; i < left.size(); ++i) {
    const double rest = std::fmod(left[i], right[i]);
    const bool overshot = rest != 0 && (rest < 0) != (right[i] < 0);
    rests.push_back(overshot ? rest + right[i] : rest == 0 ? std::copysign(0.0, right[i]) : rest);
    quotients.push_back(std::round((left[i] - rest) / right[i]) - (overshot ? 1 : 0));
  }
  const Tensor rest = from_vector(rests).astype(dtype), quotient = from_vector(quotients).astype(dtype);
  for_each_instruction_set([&] {
    expect_equal(remainder(a, b), rest);
    expect_equal(signbit(remainder(a, b)), signbit(rest));
    expect_close(floor_divide(a, b), quotient, Tolerance{2 * finfo(dtype).eps, 0});
  });
}

TEST_CASE("kernels that convert f16 and bf16 in blocks give the results of f32, rounded") {
  random::seed(3);
  const DType dtype = GENERATE(DType::bf16, DType::f16);
  const Tensor labels = arange(301) % 130;
  const Function functions[] = {
      [](const Tensors& v) { return softmax(v[0], -1); },
      [](const Tensors& v) { return log_softmax(v[0], 0); },
      [&](const Tensors& v) { return nn::cross_entropy(v[0], labels, {.reduction = nn::Reduction::none}); },
      [](const Tensors& v) { return layer_norm(v[0], {130}, {.weight = v[1]}); },
      [](const Tensors& v) { return batch_norm(v[0], {.bias = v[1]}).output; },
      [](const Tensors& v) { return batch_norm(reshape(v[0], {43, 7, 130})).output; },
      [](const Tensors& v) { return sum(v[0], 0); },
      [](const Tensors& v) { return max(v[0], 1); },
  };
  const Tensors narrow{random::normal({301, 130}, dtype), random::normal({130}, dtype)};
  const Tensors wide{narrow[0].astype(DType::f32), narrow[1].astype(DType::f32)};
  for (const Function& f : functions) {
    CAPTURE(&f - functions, format_as(dtype));
    for_each_instruction_set([&] {
      const Tensors found = gradients_and_value(f, narrow), expected = gradients_and_value(f, wide);
      expect_close(found[2].astype(DType::f32), expected[2], Tolerance{finfo(dtype).eps, 1e-5});
      for (const size_t i : {0, 1}) {
        const double scale = max(abs(expected[i])).item<double>();
        expect_close(found[i].astype(DType::f32), expected[i], Tolerance{0, 8 * finfo(dtype).eps * scale});
      }
    });
  }
}

TEST_CASE("a depthwise convolution of contiguous rows is the sum of its shifted taps") {
  random::seed(4);
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const int64_t channels = GENERATE(1, 5), padding = GENERATE(0, 2, 9);
  const Size2d kernel = GENERATE(Size2d{1, 4}, Size2d{3, 3});
  const Function convolve = [&](const Tensors& v) {
    return conv2d(v[0], v[1], v[2], {.padding = padding, .dilation = {1, 2}, .groups = channels});
  };
  const Function by_taps = [&](const Tensors& v) {
    const Tensor x = pad(v[0], {{0, 0}, {0, 0}, {padding, padding}, {padding, padding}});
    const int64_t height = x.shape()[2] - kernel.height + 1, width = x.shape()[3] - 2 * kernel.width + 2;
    Tensor y = reshape(v[2], {-1, 1, 1});
    for (int64_t i = 0; i < kernel.height; ++i) {
      for (int64_t j = 0; j < kernel.width; ++j) {
        y = y + x[{ellipsis, Slice(i, i + height), Slice(2 * j, 2 * j + width)}] *
                    reshape(v[1][{ellipsis, i, j}], {-1, 1, 1});
      }
    }
    return y;
  };
  const Tensors in{random::normal({3, channels, 4, 101}, dtype),
                   random::normal({channels, 1, kernel.height, kernel.width}, dtype),
                   random::normal({channels}, dtype)};
  const Tensors expected = gradients_and_value(by_taps, in);
  for_each_instruction_set([&] {
    const Tensors found = gradients_and_value(convolve, in);
    for (size_t i = 0; i < found.size(); ++i) {
      expect_close(found[i], expected[i], Tolerance{0, 100 * finfo(dtype).eps * max(abs(expected[i])).item<double>()});
    }
  });
}

TEST_CASE("a dilation far wider than the image takes no memory") {
  const Tensor x = random::normal({1, 1, 64, 64}, DType::f64);
  for (const int64_t wide : {100000, 1073741792}) {
    expect_equal(conv2d(x, ones({1, 1, 3, 3}, DType::f64), {.padding = wide, .dilation = wide}), x);
  }
}

TEST_CASE("cross-entropy without classes is an error in every dtype") {
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  expect_error([&] { nn::cross_entropy(zeros({3, 0}, dtype), zeros({3}, DType::i64)); }, {"0 classes"});
}

TEST_CASE("a write by slices on several axes is a write by their positions") {
  random::seed(5);
  const std::vector<Index> slices = GENERATE(std::vector<Index>{Slice(1, 5), Slice(2, 19, 3), Slice(1, -1)},
                                             std::vector<Index>{Slice({}, {}, -2), 3, newaxis, Slice(28, {}, -1)},
                                             std::vector<Index>{ellipsis, Slice(0, {}, 7)});
  const Tensor x = transpose(random::normal({30, 20, 6}, DType::f64)),
               places = reshape(arange(x.size()), x.shape())[slices];
  const Tensor value = random::normal({places.shape()[-1]}, DType::f64);
  for (const bool adds : {false, true}) {
    const auto write = [&](const IndexedTensor& target, const Tensor& v) {
      return adds ? target.add(v) : target.set(v);
    };
    const Function by_slices = [&](const Tensors& v) { return square(write(at(v[0], slices), v[1])); };
    const Function by_places = [&](const Tensors& v) {
      return square(reshape(write(at(flatten(v[0]), places), v[1]), x.shape()));
    };
    const Tensors in{x, value}, found = gradients_and_value(by_slices, in),
                                expected = gradients_and_value(by_places, in);
    for (size_t i = 0; i < found.size(); ++i) expect_close(found[i], expected[i]);
    expect_close(jvp(by_slices, in, in).second, 2 * expected.back());

    const Variable variable(x);
    const Tensor before = variable.value();
    for (int round = 0; round < 2; ++round)
      adds ? at(variable, slices).assign_add(value / 2) : at(variable, slices).assign(value);
    expect_close(square(variable), expected.back());
    expect_equal(before, x);
  }
}

}  // namespace
}  // namespace reel::testing
