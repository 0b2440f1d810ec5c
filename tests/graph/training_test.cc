// Whole training steps, traced against eager.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

// Adam, as a user would write it.
class PlainAdam : public optim::Optimizer {
 public:
  explicit PlainAdam(const State& parameters)
      : Optimizer("PlainAdam", parameters, 0), first_(make_slots("first")), second_(make_slots("second")) {}

 private:
  void update(const List& gradients, const Step& step) override {
    for (const size_t i : step.positions) {
      const Tensor t = step.counts[i];
      first_[i].assign(0.9 * first_[i] + 0.1 * gradients[i]);
      second_[i].assign(0.999 * second_[i] + 0.001 * square(gradients[i]));
      const Tensor spread = sqrt(second_[i] / (1 - pow(0.999, t))) + 1e-2;
      parameters()[i].assign_subtract(step.rate * (first_[i] / (1 - pow(0.9, t))) / spread);
    }
  }

  State first_, second_;
};

// Adam's eps is large, or it would make whole steps out of the rounding in gradients that are truly zero.
std::unique_ptr<optim::Optimizer> make_optimizer(std::string_view name, const State& parameters) {
  if (name == "AdamW") return std::make_unique<optim::AdamW>(parameters, optim::AdamWOptions{.eps = 1e-2});
  if (name == "plain") return std::make_unique<PlainAdam>(parameters);
  return std::make_unique<optim::SGD>(parameters,
                                      optim::SGDOptions{.momentum = 0.9, .weight_decay = 0.01, .nesterov = true});
}

nn::Sequential make_model(std::string_view name, DType dtype) {
  if (name == "mlp") {
    return nn::Sequential(nn::Flatten(), nn::Linear(144, 32, {.dtype = dtype}), relu, nn::Dropout(0.25),
                          nn::LayerNorm(32, {.dtype = dtype}), nn::Linear(32, 10, {.dtype = dtype}));
  }
  return nn::Sequential(nn::Conv2d(1, 8, 3, {.padding = 1, .dtype = dtype}), relu, nn::MaxPool2d(2),
                        nn::Conv2d(8, 16, 3, {.dtype = dtype}), nn::BatchNorm2d(16, {.dtype = dtype}), relu,
                        nn::MaxPool2d(2), nn::Flatten(), nn::Dropout(0.25), nn::Linear(64, 10, {.dtype = dtype}));
}

// Two epochs with a short last batch, a schedule, and an evaluation after each. Gives the losses and the final state.
List train(std::string_view model_name, std::string_view optimizer_name, DType dtype, bool tracing) {
  random::seed(1);
  const nn::Sequential model = make_model(model_name, dtype);
  const std::unique_ptr<optim::Optimizer> optimizer = make_optimizer(optimizer_name, model.parameters());
  const Program eager = [&](const List& batch) {
    const auto loss = [&] { return nn::cross_entropy(model(batch[0]), batch[1]); };
    return List{model.is_training() ? optimizer->minimize(loss) : loss()};
  };
  const auto replay = trace(eager);
  List record;
  const auto run_batch = [&](int64_t rows) {
    const List batch{random::normal({rows, 1, 12, 12}, dtype), random::integers({rows}, 0, 10)};
    record.push_back((tracing ? replay(batch) : eager(batch))[0]);
  };
  const optim::Schedule schedule = optim::cosine_decay(6);
  for (int epoch = 0; epoch < 2; ++epoch) {
    model.train();
    for (const int64_t rows : {8, 8, 5}) {
      optimizer->set_learning_rate(0.01 * schedule(optimizer->step_count()));
      run_batch(rows);
    }
    model.eval();
    run_batch(8);
  }
  CHECK(optimizer->step_count() == 6);
  CHECK(replay.trace_count() == (tracing ? 3 : 0));
  for (const Variable& parameter : model.parameters()) record.push_back(parameter);
  for (const auto& [name, buffer] : model.named_buffers()) record.push_back(buffer);
  return record;
}

TEST_CASE("training and evaluating give the same traced as eagerly") {
  const std::string_view model = GENERATE("mlp", "cnn"), optimizer = GENERATE("AdamW", "SGD", "plain");
  const DType dtype = GENERATE(DType::f32, DType::f64);
  CAPTURE(model, optimizer, format_as(dtype));
  expect_all_close(train(model, optimizer, dtype, true), train(model, optimizer, dtype, false));
}

TEST_CASE("a model and its optimizer may be made in the first call") {
  const auto lazy = []() -> Program {
    return [model = std::optional<nn::Linear>(), optimizer = std::optional<optim::AdamW>()](const List& x) mutable {
      if (!model) optimizer.emplace(model.emplace(5, 3, nn::LinearOptions{.dtype = DType::f64}).parameters());
      return List{optimizer->minimize([&] { return mean(square((*model)(x[0]))); }), model->weight};
    };
  };
  expect_alike(traced(lazy()), lazy(), {noise({4, 5})});
}

TEST_CASE("the call shapes of a traced training step") {
  const Tensor images = random::uniform({4, 784}), labels = arange(4);
  nn::Linear model(784, 10);
  optim::AdamW optimizer(model.parameters(), {.learning_rate = 1e-3});
  auto step = trace([&](const Tensor& x, const Tensor& y) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(x), y); });
  });
  const Tensor first = step(images, labels);
  optimizer.set_learning_rate(0);
  const Tensor second = step(images, labels);
  CHECK(second.item<double>() < first.item<double>());
  expect_equal(step(images, labels), second);
  CHECK(step.trace_count() == 1);
}

}  // namespace
}  // namespace reel::testing
