#include "reel/prob/mcmc/leapfrog.h"

#include <algorithm>

#include "reel/autograd/vmap.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/matmul.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::prob::mcmc {
namespace {

std::pair<Tensor, Tensor> evaluate_rows(const Target& target, const Tensor& positions) {
  const auto evaluate = [&](const Tensor& position) { return target.value_and_gradient(position); };
  if (positions.shape()[0] > 1) return vmap(evaluate, {.randomness = Randomness::same})(positions);
  const auto [value, gradient] = evaluate(positions[0]);
  return {expand_dims(value, 0), expand_dims(gradient, 0)};
}

std::vector<Tensor> step(const Target& target, const std::vector<Tensor>& inputs) {
  const NanForInvalid rejecting;          // So that eager code rejects the points that a graph does.
  const inspection::Unchecked unchecked;  // A step that overflows is a divergence.
  const Tensor &half_step = inputs[Leapfrog::half_step], &inverse_mass = inputs[Leapfrog::inverse_mass];
  const auto velocity_of = [&](const Tensor& momentum) {
    return inverse_mass.ndim() == 2 ? inverse_mass * momentum
                                    : squeeze(matmul(inverse_mass, expand_dims(momentum, 2)), 2);
  };
  const Tensor midway = inputs[Leapfrog::momentum] + half_step * inputs[Leapfrog::gradient];
  const Tensor position = inputs[Leapfrog::position] + 2 * (half_step * velocity_of(midway));
  const auto [log_density, gradient] = evaluate_rows(target, position);
  const Tensor momentum = midway + half_step * gradient;
  const Tensor velocity = velocity_of(momentum);
  return {position, momentum, gradient, velocity, log_density, sum(momentum * velocity, 1)};
}

}  // namespace

Leapfrog::Leapfrog(const Target& target, int64_t chains, bool dense, bool eager) {
  const auto spec = [&](const Shape& shape) {
    return TensorSpec::row_major(target.caller(), shape, DType::f64, target.device());
  };
  const TensorSpec rows = spec({chains, target.size()});
  inputs = {rows, rows, rows, spec({chains, 1}), dense ? spec({chains, target.size(), target.size()}) : rows};
  outputs = {rows, rows, rows, rows, spec({chains}), spec({chains})};
  function = [&target](const std::vector<Tensor>& arguments) { return step(target, arguments); };
  if (eager) return;

  std::vector<Tensor> placeholders;
  placeholders.reserve(inputs.size());
  for (const TensorSpec& input : inputs) placeholders.push_back(make_placeholder(input));
  graph = std::make_shared<graph::Function>(graph::trace_function(function, placeholders));
  if (graph->closure().written > 0) {
    fail(
        "{}: the log-density writes a Variable or draws random numbers, but must depend only on its parameters; put "
        "any model in eval mode",
        target.caller());
  }
  function = [traced = graph](const std::vector<Tensor>& arguments) { return traced->call(arguments); };
}

int64_t Leapfrog::largest_tensor() const {
  return std::ranges::max_element(graph->closure().graphs[0].values, {}, &TensorSpec::size)->size();
}

}  // namespace reel::prob::mcmc
