#include "tests/embedding/learner.h"

#include "reel/reel.h"

namespace reel::testing {
namespace {

Tensor waves(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return sin(reshape(arange(count, DType::f32), shape));
}

}  // namespace

Learner::Learner(bool traced, int64_t width, int64_t accumulation)
    : model_(nn::Linear(4, width), nn::LayerNorm(width), nn::ReLU(), nn::Linear(width, 3)),
      optimizer_(model_.parameters(), {.learning_rate = 0.01}) {
  for (const Variable& parameter : model_.parameters()) parameter.assign(waves(parameter.shape()) / 2);
  optimizer_.add_gradient_transform(optim::clip_grad_norm(1.0));
  if (accumulation > 1) optimizer_.set_accumulation(accumulation);
  step_ = [this](const Tensor& x, const Tensor& labels) {
    return optimizer_.minimize([&] { return nn::cross_entropy(mean(model_(x), 1), labels); });
  };
  if (traced) step_ = trace(step_);
}

double Learner::step(int64_t rows, int64_t length) {
  return step_(waves({rows, length, 4}), arange(rows) % 3).item<double>();
}

std::vector<double> Learner::state() const {
  std::vector<double> elements;
  for (const NamedVariables& variables : {model_.state(), optimizer_.state()}) {
    for (const auto& [name, variable] : variables) {
      for (const double element : variable.value().to_vector<double>()) elements.push_back(element);
    }
  }
  return elements;
}

}  // namespace reel::testing
