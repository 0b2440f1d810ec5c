// The op table in forward mode, and under vmap.

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/ops/table/evaluate.h"

namespace reel::testing {
namespace {

// Small values that every dtype holds exactly.
Tensor direction_like(const Tensor& x, size_t seed) {
  std::vector<double> values(static_cast<size_t>(x.size()));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::round(4 * std::cos(static_cast<double>(i * i + seed))) / 4;
  return from_vector(values, x.shape()).astype(x.dtype());
}

// The row as a function of its floating-point inputs.
auto of_floats(const Function& function, const std::vector<Tensor>& inputs) {
  return [&](const std::vector<Tensor>& floats) {
    std::vector<Tensor> all = inputs;
    auto next = floats.begin();
    for (Tensor& x : all) x = is_floating(x.dtype()) ? *next++ : x;
    return evaluate(function, all).output;
  };
}

double dot(const Tensor& a, const Tensor& b) { return sum(a.astype(DType::f64) * b.astype(DType::f64)).item<double>(); }

// Checks that <seed, tangent> equals <PyTorch's gradient, direction>, along each input alone and along all together.
void check_tangent_against_gradients(const Case& c) {
  if (!c.output_gradient.defined()) return;
  const std::vector<Tensor> floats = differentiable(c.inputs);
  for (size_t chosen = 0; chosen < floats.size() + (floats.size() > 1 ? 1 : 0); ++chosen) {
    INFO("along input " << chosen);
    std::vector<Tensor> directions(floats.size());
    double expected = 0, magnitude = 1;
    for (size_t i = 0; i < floats.size(); ++i) {
      if (chosen != i && chosen < floats.size()) continue;
      directions[i] = direction_like(floats[i], i);
      expected += dot(c.expected.gradients[i], directions[i]);
      magnitude += dot(abs(c.expected.gradients[i]), abs(directions[i]));
    }
    const auto [output, tangent] = jvp(of_floats(c.function, c.inputs), floats, directions);
    expect_same_outcome({output}, {c.expected.output});
    CHECK(tangent.shape() == output.shape());
    CHECK(tangent.dtype() == output.dtype());
    magnitude += dot(abs(c.output_gradient), abs(tangent));
    const double found = dot(c.output_gradient, tangent);
    const double relative = std::max(tolerance_of(c.dtype).relative, tolerance_of(output.dtype()).relative);
    if (std::isfinite(magnitude)) CHECK(std::abs(found - expected) <= relative * magnitude);
    // The mean of nothing is NaN, and has no tangent to speak of.
    if (std::isfinite(dot(output, output))) CHECK(std::isfinite(found) == std::isfinite(expected));
  }
}

// The second example has the first one's elements in reverse, which keeps every input inside its domain.
Tensor two_examples(const Tensor& x) { return stack({x, reshape(flatten(x)[Slice({}, {}, -1)], x.shape())}); }

// Maps each tensor alone, and then all of them together. The gradient of the output counts as the last tensor.
void check_against_loop(const Case& c) {
  const bool has_gradients = c.output_gradient.defined();
  std::vector<Tensor> all = c.inputs;
  if (has_gradients) all.push_back(c.output_gradient);
  const auto run = [&](std::vector<Tensor> tensors) {
    const Tensor seed = has_gradients ? tensors.back() : Tensor();
    tensors.resize(c.inputs.size());
    const Outcome outcome = evaluate(c.function, tensors, seed);
    return std::pair{outcome.output, outcome.gradients};
  };
  for (size_t chosen = 0; chosen < all.size() + (all.size() > 1 ? 1 : 0); ++chosen) {
    INFO("mapping tensor " << chosen);
    std::map<size_t, Tensor> batches;
    for (size_t i = 0; i < all.size(); ++i) {
      if (chosen == i || chosen == all.size()) batches[i] = two_examples(all[i]);
    }
    const auto for_one = [&](const std::map<size_t, Tensor>& example) {
      std::vector<Tensor> tensors = all;
      for (const auto& [i, tensor] : example) tensors[i] = tensor;
      return run(tensors);
    };
    const auto batched = vmap(for_one)(batches);
    for (const int64_t i : {0, 1}) {
      const auto row = [&](const Tensor& x) { return x[i]; };
      const auto [output, gradients] = tree::map(row, batched);
      const auto [expected_output, expected_gradients] = for_one(tree::map(row, batches));
      expect_same_outcome({output, gradients}, {expected_output, expected_gradients});
    }
  }
}

TEST_CASE("tangents agree with PyTorch's gradients") {
  for_each_case(Kind::ordinary, check_tangent_against_gradients);
  for_each_case(Kind::empty, {DType::f32}, check_tangent_against_gradients);
}

TEST_CASE("both modes agree with finite differences, in every order of two") {
  for_each_case(Kind::ordinary, {DType::f64}, [](const Case& c) {
    if (!c.smooth || !c.output_gradient.defined() || c.expected.gradients.empty()) return;
    check_gradients(of_floats(c.function, c.inputs), differentiable(c.inputs));
  });
}

TEST_CASE("a row and its gradient under vmap give what a loop gives") {
  const auto check = [](const Case& c) {
    if (!c.depends_on_data) return check_against_loop(c);
    const auto mapped = vmap([&](const std::vector<Tensor>& inputs) { return evaluate(c.function, inputs).output; });
    expect_error([&] { mapped(tree::map(two_examples, c.inputs)); }, {"depends on the values"});
  };
  for_each_case(Kind::ordinary, {DType::boolean, DType::i64, DType::u64, DType::f32, DType::f64}, check);
  for_each_case(Kind::empty, {DType::f32}, check);
}

}  // namespace
}  // namespace reel::testing
