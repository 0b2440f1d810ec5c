// The losses against PyTorch's, and at their extremes. The table of ops has the plain cross_entropy and mse_loss.
#include "reel/nn/loss.h"

#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>

#include "reel/autograd/check_gradients.h"
#include "reel/autograd/gradient_tape.h"
#include "reel/autograd/gradients.h"
#include "reel/autograd/vmap.h"
#include "reel/core/autocast.h"
#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/softmax.h"
#include "reel/ops/view.h"
#include "tests/api/nn/reference.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using namespace nn;

void expect_loss(const std::string& name, const std::function<Tensor(Arguments, Reduction)>& loss) {
  expect_like_pytorch(name, Module(), [&](Arguments x) {
    return concat(
        {flatten(loss(x, Reduction::none)), flatten(loss(x, Reduction::mean)), flatten(loss(x, Reduction::sum))});
  });
}

// Eagerly and traced.
void expect_value_and_gradient(const Forward& loss, Arguments x, const Tensor& value, const Tensor& gradient) {
  const auto eager = [&](Arguments given) {
    GradientTape tape;
    tape.watch(given[0]);
    const Tensor result = loss(given);
    return std::pair{result, tape.gradient(result, given[0])};
  };
  for (const auto& [actual, slope] : {eager(x), trace(eager)(x)}) {
    expect_close(actual, value);
    expect_close(slope, gradient, Tolerance{.relative = 1e-5});  // A zero is exact.
  }
}

TEST_CASE("losses over classes match PyTorch") {
  expect_loss("cross_entropy/ignored", [](Arguments x, Reduction r) { return cross_entropy(x[0], x[1], {r}); });
  expect_loss("cross_entropy/weighted", [](Arguments x, Reduction r) { return cross_entropy(x[0], x[1], {r, x[2]}); });
  expect_loss("cross_entropy/smoothed", [](Arguments x, Reduction r) {
    return cross_entropy(x[0], x[1], {.reduction = r, .label_smoothing = 0.2});
  });
  expect_loss("cross_entropy/all",
              [](Arguments x, Reduction r) { return cross_entropy(x[0], x[1], {r, x[2], 3, 0.2}); });
  expect_loss("cross_entropy/shares", [](Arguments x, Reduction r) {
    return cross_entropy(x[0], x[1], {.reduction = r, .weight = x[2], .label_smoothing = 0.2});
  });
  expect_loss("nll_loss", [](Arguments x, Reduction r) { return nll_loss(x[0], x[1], {r, x[2], 0}); });
}

TEST_CASE("elementwise losses match PyTorch") {
  expect_loss("l1_loss", [](Arguments x, Reduction r) { return l1_loss(x[0], x[1], {r}); });
  expect_loss("smooth_l1_loss", [](Arguments x, Reduction r) { return smooth_l1_loss(x[0], x[1], {r, 0.5}); });
  expect_loss("smooth_l1_loss/0", [](Arguments x, Reduction r) { return smooth_l1_loss(x[0], x[1], {r, 0}); });
  expect_loss("huber_loss", [](Arguments x, Reduction r) { return huber_loss(x[0], x[1], {r, 2}); });
  expect_loss("bce", [](Arguments x, Reduction r) { return binary_cross_entropy(x[0], x[1], {r, x[2]}); });
  expect_loss("bce/extreme", [](Arguments x, Reduction r) { return binary_cross_entropy(x[0], x[1], {r}); });
  expect_loss("logits",
              [](Arguments x, Reduction r) { return binary_cross_entropy_with_logits(x[0], x[1], {r, x[2], x[3]}); });
  expect_loss("logits/extreme",
              [](Arguments x, Reduction r) { return binary_cross_entropy_with_logits(x[0], x[1], {r}); });
  expect_loss("kl_div", [](Arguments x, Reduction r) { return kl_div(x[0], x[1], {r}); });
  expect_loss("kl_div/log", [](Arguments x, Reduction r) { return kl_div(x[0], x[1], {r, true}); });
  expect_like_pytorch("kl_div/batchmean", Module(),
                      [](Arguments x) { return kl_div(x[0], x[1], {Reduction::batchmean}); });
}

TEST_CASE("an ignored example has exactly no loss and no gradient") {
  const Tensor logits = tensor({{1.0, 1.0}, {-INFINITY, 3.0}});
  for (const double smoothing : {0.0, 0.5}) {
    const auto mean_loss = [&](Arguments x) { return cross_entropy(x[0], x[1], {.label_smoothing = smoothing}); };
    const double slope = (1 - smoothing) / 2;
    expect_value_and_gradient(mean_loss, {logits, tensor({0, -100})}, tensor(std::log(2)),
                              tensor({{-slope, slope}, {0.0, 0.0}}));
    expect_value_and_gradient(mean_loss, {logits, tensor({-100, -100})}, tensor(NAN), zeros({2, 2}));
  }
}

TEST_CASE("losses stay finite where an infinity has no weight, or a square would overflow") {
  const Tensor certain = tensor({0.0, -INFINITY}), first = tensor({1.0, 0.0}), zero = tensor(0.0);
  expect_value_and_gradient([](Arguments x) { return cross_entropy(x[0], x[1]); }, {certain, first}, zero, zeros({2}));
  expect_value_and_gradient([](Arguments x) { return kl_div(x[0], x[1]); }, {certain, first}, zero, -first / 2);
  expect_equal(kl_div(certain, certain, {.log_target = true}), zero);
  expect_value_and_gradient([](Arguments x) { return binary_cross_entropy_with_logits(x[0], x[1]); },
                            {tensor({INFINITY, -INFINITY}), first}, zero, zeros({2}));
  expect_close(binary_cross_entropy_with_logits(tensor(30.0), tensor(1.0)), tensor(std::exp(-30)), Tolerance{1e-5});
  expect_value_and_gradient([](Arguments x) { return huber_loss(x[0], x[1]); }, {tensor(1e30), zero}, tensor(1e30),
                            tensor(1.0));
  const Tensor half = tensor({300, 0, 0, 0}, DType::f16);
  expect_close(mse_loss(half, zeros_like(half)), tensor(22500, DType::f16));
}

TEST_CASE("label smoothing passes over an impossible class that has no weight") {
  const auto loss = [](Arguments x) { return cross_entropy(x[0], x[1], {.weight = x[2], .label_smoothing = 0.3}); };
  // The other two classes have the probability 1/2, and the targets 0.8 and 0.1.
  expect_value_and_gradient(loss, {tensor({0.0, -INFINITY, 0.0}), tensor(0), tensor({1.0, 0.0, 1.0})},
                            tensor(0.9 * std::log(2)), tensor({0.45 - 0.8, 0.0, 0.45 - 0.1}));
}

TEST_CASE("smoothing of 1 leaves the label no share, even if it is impossible") {
  const Tensor logits = tensor({-INFINITY, 0.0});
  const auto loss = [](Arguments x) { return cross_entropy(x[0], x[1], {.label_smoothing = 1}); };
  for (const Tensor& target : {tensor(0), tensor(1), tensor({1.0, 0.0})}) {
    expect_value_and_gradient(loss, {logits, target}, tensor(INFINITY), tensor({-0.5, 0.5}));
  }
  const auto weighted = [](Arguments x) { return cross_entropy(x[0], x[1], {Reduction::sum, x[2], -100, 1}); };
  expect_value_and_gradient(weighted, {logits, tensor(0), tensor({0.0, 1.0})}, tensor(0.0), zeros({2}));
}

TEST_CASE("an ignored example may have any logits") {
  const Tensor labels = tensor({0, -100, -100, -100}), weight = ones({2});
  const Tensor logits = tensor({{1.0, 1.0}, {-INFINITY, -INFINITY}, {NAN, 0.0}, {-INFINITY, 0.0}});
  const auto in_first_row = [](double a, double b) { return concat({tensor({{a, b}}), zeros({3, 2})}); };
  const double log_2 = std::log(2);
  for (const double smoothing : {0.0, 0.5}) {
    const auto loss = [&](const Tensor& x, const Tensor& by_class) {
      return cross_entropy(x, labels, {Reduction::sum, by_class, -100, smoothing});
    };
    const double slope = (1 - smoothing) / 2;
    for (const Tensor& by_class : {Tensor(), weight}) {
      const auto of_logits = [&](const Tensor& x) { return loss(x, by_class); };
      expect_value_and_gradient([&](Arguments x) { return of_logits(x[0]); }, {logits}, tensor(log_2),
                                in_first_row(-slope, slope));
      expect_close(grad([&](const Tensor& x) { return grad(of_logits)(x)[{0, 0}]; })(logits),
                   in_first_row(0.25, -0.25));
    }
    expect_value_and_gradient([&](Arguments x) { return loss(logits, x[0]); }, {weight}, tensor(log_2),
                              tensor({1 - smoothing / 2, smoothing / 2}) * log_2);
  }
  expect_value_and_gradient([&](Arguments x) { return nll_loss(log_softmax(x[0]), labels); }, {logits}, tensor(log_2),
                            in_first_row(-0.5, 0.5));
}

TEST_CASE("a weight of 0 hides an infinite binary cross-entropy") {
  const auto loss = [](Arguments x) { return binary_cross_entropy_with_logits(x[0], x[1], {Reduction::sum, x[2]}); };
  expect_value_and_gradient(loss,
                            {tensor({INFINITY, -INFINITY, 0.0}), tensor({0.0, 0.5, 1.0}), tensor({0.0, 0.0, 2.0})},
                            tensor(2 * std::log(2)), tensor({0.0, 0.0, -1.0}));
}

TEST_CASE("a class that is masked with the lowest number adds nothing to the gradient of a soft target") {
  const auto losses = [](const Tensor& teacher, const Tensor& student) {
    return 1024 * stack({cross_entropy(student, softmax(teacher)),
                         kl_div(log_softmax(student), softmax(teacher), {Reduction::sum}),
                         kl_div(log_softmax(student), log_softmax(teacher), {Reduction::sum, true})});
  };
  for (const double mask : {-double{FLT_MAX}, -HUGE_VAL}) {
    const auto masked = [&](const Tensor& x) { return concat({x, tensor({mask})}); };
    const Tensor teacher = tensor({0.0, 1.0}), student = tensor({2.0, 0.0});
    for (int i = 0; i < 3; ++i) {
      const auto [value, slope] = value_and_grad([&](const Tensor& x) { return losses(x, student)[i]; })(teacher);
      expect_value_and_gradient([&](Arguments x) { return losses(x[0], x[1])[i]; }, {masked(teacher), masked(student)},
                                value, concat({slope, zeros({1})}));
    }
  }
}

TEST_CASE("losses keep a narrow dtype, unless autocast widens them") {
  const auto expect_dtype = [](DType dtype) {
    const Tensor x = full({2, 3}, 0.5, DType::bf16), labels = tensor({1, -100});
    for (const Tensor& loss :
         {cross_entropy(x, labels, {.weight = ones({3}), .label_smoothing = 0.1}), cross_entropy(x, x),
          nll_loss(x, labels), mse_loss(x, x), huber_loss(x, x), binary_cross_entropy(x, x), kl_div(x, x),
          binary_cross_entropy_with_logits(x, x), ctc_loss(x, tensor({1}), tensor(2), tensor(1))}) {
      CHECK(loss.dtype() == dtype);
    }
  };
  expect_dtype(DType::bf16);
  const Autocast autocast;
  expect_dtype(DType::f32);
}

TEST_CASE("losses take an empty batch") {
  const Tensor none = zeros({0}, DType::i64);
  const auto entropy = [](Arguments x) { return cross_entropy(x[0], x[1]); };
  expect_value_and_gradient(entropy, {zeros({0, 3}), none}, tensor(NAN), zeros({0, 3}));
  expect_value_and_gradient(entropy, {zeros({2, 3, 0}), reshape(none, {2, 0})}, tensor(NAN), zeros({2, 3, 0}));
  expect_value_and_gradient([](Arguments x) { return ctc_loss(x[0], x[1], x[2], x[2], {Reduction::sum}); },
                            {zeros({2, 0, 3}), reshape(none, {0, 2}), none}, tensor(0.0), zeros({2, 0, 3}));
}

TEST_CASE("under vmap, each example's loss has the gradient that it has in the batch") {
  const Tensor x = random::normal({2, 4, 3}), targets = tensor({{1, 1}, {2, 0}});
  const Tensor frames = tensor({4, 3}), lengths = tensor({2, 1}), labels = tensor({{0, 2, -100, 1}, {-100, 1, 1, 0}});
  const auto ctc = grad([](const Tensor& scores, const Tensor& target, const Tensor& time, const Tensor& length) {
    return ctc_loss(scores, target, time, length, {Reduction::sum});
  });
  const auto entropy =
      grad([](const Tensor& scores, const Tensor& label) { return cross_entropy(scores, label, {Reduction::sum}); });
  expect_close(vmap(ctc)(x, targets, frames, lengths),
               swapaxes(ctc(swapaxes(x, 0, 1), targets, frames, lengths), 0, 1));
  expect_close(vmap(entropy)(x, labels), swapaxes(entropy(swapaxes(x, 1, 2), labels), 1, 2));
}

TEST_CASE("losses refuse bad arguments") {
  const Tensor x = ones({2, 3}), labels = tensor({0, 1});
  expect_error([&] { cross_entropy(x, labels, {.weight = ones({2})}); }, {"cross_entropy", "weight", "[3]"});
  expect_error([&] { cross_entropy(x, labels, {.label_smoothing = 2}); }, {"label_smoothing"});
  expect_error([&] { cross_entropy(x, x, {.ignore_index = 0}); }, {"ignore_index"});
  expect_error([&] { cross_entropy(x, tensor({0, -100}), {.ignore_index = 0}); }, {"-100", "out of range"});
  expect_error([&] { nll_loss(x, tensor({0, -1})); }, {"out of range"});
  expect_error([&] { nll_loss(x, x); }, {"nll_loss", "[2]"});
  expect_error([&] { l1_loss(x, ones({3})); }, {"l1_loss", "f32[3]"});
  expect_error([&] { smooth_l1_loss(x, x, {.beta = -1}); }, {"beta"});
  expect_error([&] { huber_loss(x, x, {.delta = 0}); }, {"delta"});
  expect_error([&] { binary_cross_entropy_with_logits(x, x, {.pos_weight = ones({2})}); }, {"pos_weight", "[2, 3]"});
  const Tensor on_cpu = x.to(Device::cpu());
  expect_error([&] { binary_cross_entropy(on_cpu * 2, on_cpu); }, {"input holds 2", "with_logits"});
  const auto traced = trace([](const Tensor& p, const Tensor& target) { return binary_cross_entropy(p, target); });
  for (const Tensor& loss : {traced(x * 2, x), traced(-x, x * 0), traced(x / 2, x * 2)})
    expect_equal(loss, tensor(NAN));
}

TEST_CASE("ctc_loss matches PyTorch") {
  expect_loss("ctc", [](Arguments x, Reduction r) {
    return ctc_loss(log_softmax(x[0]), x[1], x[2], x[3], {.reduction = r, .zero_infinity = true});
  });
  expect_loss("ctc/unbatched",
              [](Arguments x, Reduction r) { return ctc_loss(log_softmax(x[0]), x[1], x[2], x[3], {r, 2}); });
}

TEST_CASE("ctc_loss has the true derivatives for log-probabilities that are not normalised") {
  check_gradients([](const Tensor& x) { return ctc_loss(x, tensor({{1, 1}, {2, 0}}), tensor({4, 3}), tensor({2, 1})); },
                  random::normal({4, 2, 3}, DType::f64), {.order = 2});
}

TEST_CASE("the f32 gradient of ctc_loss keeps its digits over a long input", "[cpu]") {
  random::seed(1);
  const Tensor x = log_softmax(random::normal({8000, 20})), target = random::integers({30}, 1, 20);
  const auto slope =
      grad([&](const Tensor& scores) { return ctc_loss(scores, target, tensor(8000), tensor(30), {Reduction::sum}); });
  const Tensor exact = slope(x.astype(DType::f64));
  // Each frame is in exactly one state.
  expect_close(sum(exact, 1), full({8000}, -1.0, DType::f64), Tolerance{1e-8});
  expect_close(slope(x), exact.astype(DType::f32), Tolerance{.absolute = 1e-6});
  expect_close(trace(slope)(x), exact.astype(DType::f32), Tolerance{.absolute = 1e-6});
}

TEST_CASE("ctc_loss takes impossible classes and targets, and reads no padding") {
  const auto losses = [](Arguments x) { return ctc_loss(x[0], x[1], x[2], x[3], {Reduction::none}); };
  // The one alignment of the first target is label 1, then the blank. The second target has none.
  const Tensor frames = tensor({{{-INFINITY, -1.0}}, {{-2.0, -INFINITY}}, {{NAN, NAN}}});
  expect_value_and_gradient(
      losses, {broadcast_to(frames, {3, 2, 2}), tensor({{1, -7}, {1, 1}}), tensor({2, 2}), tensor({1, 2})},
      tensor({3.0, INFINITY}), tensor({{{0, -1}, {0, 0}}, {{-1, 0}, {0, 0}}, {{0, 0}, {0, 0}}}, DType::f32));
  expect_value_and_gradient(losses, {full({2, 2, 1}, -1.0), zeros({2, 0}, DType::i64), tensor({2, 0}), tensor({0, 0})},
                            tensor({2.0, 0.0}), tensor({{{-1.0}, {0.0}}, {{-1.0}, {0.0}}}));
}

TEST_CASE("ctc_loss refuses bad lengths and labels, also when traced") {
  const Tensor x = zeros({3, 1, 4});
  const auto eager = [&](Arguments given) { return ctc_loss(x, given[0], given[1], given[2]); };
  const auto traced = trace(eager);
  const auto expect_refusal = [&](int label, int frames, int length, std::string_view cause) {
    const std::vector<Tensor> given{tensor({{1, label}}), tensor({frames}), tensor({length})};
    expect_error([&] { eager(given); }, {x.device() == Device::cpu() ? cause : "out of range"});
    expect_error([&] { traced(given); }, {"out of range"});
  };
  for (const int bad : {-1, 4}) {
    expect_refusal(bad, 3, 2, "targets");
    expect_refusal(2, bad, 2, "input_lengths");
    expect_refusal(2, 3, bad, "target_lengths");
  }
  expect_refusal(0, 3, 2, "the blank");
  expect_error([&] { eager({tensor({1, 2}), tensor({3}), tensor({2})}); }, {"ctc_loss", "padded"});
  expect_error([&] { eager({tensor({{1}}), tensor({3.0}), tensor({1})}); }, {"input_lengths", "f32[1]"});
  expect_error([&] { ctc_loss(x, tensor({{1}}), tensor({3}), tensor({1}), {.blank = 4}); }, {"blank is 4"});
}

}  // namespace
}  // namespace reel::testing
