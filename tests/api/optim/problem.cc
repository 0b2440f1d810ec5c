#include "tests/api/optim/problem.h"

#include <catch2/catch_test_macros.hpp>
#include <fstream>
#include <iterator>
#include <sstream>

#include "reel/graph/trace.h"
#include "reel/ops/activation.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/matmul.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::testing {
namespace {

Tensor wave(int64_t rows, int64_t columns, double frequency) {
  return reshape(sin(square(arange(1, rows * columns + 1, 1, DType::f64)) * frequency), {rows, columns});
}

}  // namespace

Tensor from_pytorch(const std::string& name) {
  std::ifstream file("tests/api/optim/pytorch.txt");
  std::string line;
  while (std::getline(file, line) && !line.starts_with(name + ":")) continue;
  REQUIRE(line.starts_with(name + ":"));
  std::istringstream numbers(line.substr(name.size() + 1));
  return from_vector(std::vector(std::istream_iterator<double>(numbers), {}));
}

Problem::Problem(DType dtype)
    : weight((wave(5, 4, 0.3) / 2).astype(dtype)),
      bias((wave(1, 4, 0.7)[0] / 2).astype(dtype)),
      gain(tensor(1.5, dtype)) {}

Tensor Problem::batch(int64_t number) const {
  return wave(6, 9, 0.1 * static_cast<double>(number + 1)).astype(weight.dtype());
}

Tensor Problem::loss(const Tensor& rows) const {
  return mean(square(tanh(matmul(slice(rows, 1, Slice(0, 5)), weight) + bias) * gain - slice(rows, 1, Slice(5, 9))));
}

Tensor Problem::values() const { return concat({flatten(weight), bias, reshape(gain, {1})}).astype(DType::f64); }

void Problem::freeze_for_a_while(int64_t step) const {
  weight.freeze(step < 5);
  gain.freeze(step >= 10 && step < 15);
}

Tensor losses_of(const Problem& problem, const std::function<Tensor(const Tensor&)>& step, const Plan& plan) {
  const auto replay = trace(step);
  std::vector<Tensor> losses(20);
  for (int64_t number = 0; number < 20 * plan.batches; ++number) {
    if (plan.freezes) problem.freeze_for_a_while(number / plan.batches);
    losses[number / plan.batches] = plan.traced ? replay(problem.batch(number)) : step(problem.batch(number));
  }
  if (plan.traced) CHECK(replay.trace_count() == (plan.freezes ? 3 : 1));
  return stack(losses).astype(DType::f64);
}

NamedVariables joined_state(const std::vector<NamedVariables>& states) {
  NamedVariables all;
  for (size_t i = 0; i < states.size(); ++i) {
    for (const auto& [name, variable] : states[i]) all.emplace_back(std::to_string(i) + "." + name, variable);
  }
  return all;
}

void expect_same_bits(const NamedVariables& actual, const NamedVariables& expected) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    INFO(actual[i].first);
    expect_equal(actual[i].second, expected[i].second);
  }
}

}  // namespace reel::testing
