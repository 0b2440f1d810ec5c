// The op table's results do not depend on how the inputs lie in memory, or on who else holds them.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <string_view>

#include "reel/reel.h"
#include "tests/ops/table/evaluate.h"
#include "tests/support/switched.h"

namespace reel::testing {
namespace {

// What lies between the elements of a view. A kernel that reads it spoils its result.
Tensor filler_like(const Tensor& x) { return is_floating(x.dtype()) ? full_like(x, NAN) : ones_like(x); }

Tensor stepped(const Tensor& x) {
  const Tensor pairs = contiguous(stack({filler_like(x), x}, -1));
  return squeeze(slice(pairs, -1, Slice(1, 2)), -1);
}

Tensor padded(const Tensor& x) {
  return slice(contiguous(concat({filler_like(x), x}, -1)), -1, Slice(x.shape()[-1], {}));
}

Tensor reversed(const Tensor& x, int64_t axis) {
  const Slice backwards({}, {}, -1);
  return slice(contiguous(slice(x, axis, backwards)), axis, backwards);
}

Tensor channels_last(const Tensor& x) {
  if (x.ndim() == 4) return transpose(contiguous(transpose(x, {0, 2, 3, 1})), {0, 3, 1, 2});
  return x.ndim() < 2 ? x : matrix_transpose(contiguous(matrix_transpose(x)));
}

Tensor repeated(const Tensor& x, int64_t axis) { return broadcast_to(slice(x, axis, Slice(0, 1)), x.shape()); }

struct Layout {
  std::string_view name;
  Tensor (*view)(const Tensor& x);  // Keeps the shape of `x`, which is not 0-d.
};

constexpr Layout layouts[] = {
    {"transposed", [](const Tensor& x) { return transpose(contiguous(transpose(x))); }},
    {"channels last", channels_last},
    {"stepped", stepped},
    {"padded rows", padded},
    {"first axis reversed", [](const Tensor& x) { return reversed(x, 0); }},
    {"last axis reversed", [](const Tensor& x) { return reversed(x, -1); }},
    {"first axis broadcast", [](const Tensor& x) { return repeated(x, 0); }},
    {"last axis broadcast", [](const Tensor& x) { return repeated(x, -1); }},
};

// The inputs, and then the gradient of the output if there is one.
std::vector<Tensor*> tensors_of(Case& c) {
  std::vector<Tensor*> tensors;
  tensors.reserve(c.inputs.size() + 1);
  for (Tensor& x : c.inputs) tensors.push_back(&x);
  if (c.output_gradient.defined()) tensors.push_back(&c.output_gradient);
  return tensors;
}

Case transformed(Case c, const std::function<Tensor(const Tensor&)>& transform) {
  for (Tensor* x : tensors_of(c)) *x = transform(*x);
  return c;
}

Tensor laid_out(const Tensor& x, const Layout& layout) { return x.ndim() == 0 ? x : layout.view(x); }

void check_against_contiguous(Case c) {
  if (c.depends_on_data && c.output_gradient.defined()) {
    // A broadcast layout changes values, and with them perhaps the shape of the output.
    const Tensor output = evaluate(c.function, c.inputs).output;
    if (output.shape() != c.output_gradient.shape()) c.output_gradient = cos(output);
  }
  expect_same_outcome(evaluate(c), evaluate(transformed(c, contiguous)));
}

void check_shared_layouts(const Case& c) {
  for (const Layout& layout : layouts) {
    INFO("every tensor " << layout.name);
    check_against_contiguous(transformed(c, [&](const Tensor& x) { return laid_out(x, layout); }));
  }
}

void check_mixed_layouts(const Case& c) {
  const size_t count = c.inputs.size() + (c.output_gradient.defined() ? 1 : 0);
  for (size_t position = 0; position < count; ++position) {
    for (const Layout& layout : layouts) {
      INFO("tensor " << position << " " << layout.name);
      Case mixed = c;
      Tensor& x = *tensors_of(mixed)[position];
      x = laid_out(x, layout);
      check_against_contiguous(mixed);
    }
  }
}

// The same values in memory that nothing else holds.
Tensor copy_of(const Tensor& x) { return contiguous(stepped(x)); }

void check_inputs_are_unchanged(const Case& c) {
  const Case before = transformed(c, copy_of);
  evaluate(c.function, c.inputs);
  evaluate(c);
  for (size_t i = 0; i < c.inputs.size(); ++i) expect_equal(c.inputs[i], before.inputs[i]);
  if (c.output_gradient.defined()) expect_equal(c.output_gradient, before.output_gradient);
}

void check_donation(const Case& c) {
  const Outcome expected = evaluate(c);
  expect_equal(evaluate(c.function, transformed(c, copy_of).inputs).output, expected.output);
  if (!c.output_gradient.defined()) return;

  // Under a tape too: the inputs, the output and its gradient are all temporaries that a rule may still need.
  const Function among_temporaries = [&](Inputs& x) {
    std::vector<Tensor> temporaries(x.size());
    for (size_t i = 0; i < x.size(); ++i) temporaries[i] = is_floating(c.inputs[i].dtype()) ? -(-x[i]) : x[i];
    return -(-evaluate(c.function, std::move(temporaries)).output);
  };
  expect_same_outcome(evaluate(among_temporaries, c.inputs, c.output_gradient), expected);
}

TEST_CASE("strided tensors give what contiguous ones give") {
  for_each_case(Kind::ordinary, check_shared_layouts);
  for_each_case(Kind::non_finite, {DType::f32}, check_shared_layouts);
  for_each_case(Kind::empty, {DType::f32}, check_shared_layouts);
}

TEST_CASE("large strided tensors give what contiguous ones give") {
  for_each_case(Kind::large, {DType::f32}, check_shared_layouts);
}

TEST_CASE("one strided tensor among contiguous ones changes nothing") {
  for_each_case(Kind::ordinary, {DType::f32, DType::f64}, check_mixed_layouts);
}

TEST_CASE("a concatenation lies as its largest part does") {
  const Tensor column = tensor({{0}, {1}, {2}}), by_columns = transpose(tensor({{3, 4, 5}, {6, 7, 8}}));
  const Tensor joined = concat({column, by_columns}, 1);
  expect_equal(joined, tensor({{0, 3, 6}, {1, 4, 7}, {2, 5, 8}}));
  CHECK(joined.strides() == Strides{1, 3});
}

TEST_CASE("an op and its gradient leave their inputs as they were") {
  for_each_case(Kind::ordinary, check_inputs_are_unchanged);
  for_each_case(Kind::large, {DType::f32}, check_inputs_are_unchanged);
}

TEST_CASE("temporaries give what named tensors give") {
  const Switched deterministic(set_deterministic);
  for_each_case(Kind::ordinary, check_donation);
  for_each_case(Kind::large, {DType::f32}, check_donation);
}

TEST_CASE("an op and its gradient give the same bits twice") {
  const Switched deterministic(set_deterministic);
  for_each_case(Kind::large, {DType::f32}, [](const Case& c) {
    const Outcome first = evaluate(c);
    const Outcome second = evaluate(c);
    expect_equal(second.output, first.output);
    for (size_t i = 0; i < first.gradients.size(); ++i) expect_equal(second.gradients[i], first.gradients[i]);
  });
}

}  // namespace
}  // namespace reel::testing
