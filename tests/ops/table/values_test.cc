// The op table against PyTorch (against NumPy for u16, u32 and u64), and the table's own completeness.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <set>
#include <string>

#include "reel/core/interceptor.h"
#include "reel/ops/internal/primitives.h"
#include "tests/ops/instruction_sets.h"
#include "tests/ops/table/evaluate.h"
#include "tests/support/switched.h"

namespace reel::testing {
namespace {

void check_against_reference(const Case& c) { expect_same_outcome(evaluate(c), c.expected); }

// In f64 this notices an error of about 10^-6 in one element among 10^5.
void expect_fingerprint(const Tensor& actual, const Fingerprint& expected, DType dtype) {
  CHECK(actual.dtype() == dtype);
  CHECK(actual.shape() == expected.shape);
  const double relative = dtype == DType::f32 ? 1e-6 : 1e-11;
  CHECK(std::abs(weighted_sum(actual) - expected.sum) <= relative * expected.magnitude);
}

void check_against_fingerprints(const Case& c) {
  const Outcome outcome = evaluate(c);
  expect_fingerprint(outcome.output, c.fingerprints[0], c.result_dtype);
  for (size_t i = 1; i < c.fingerprints.size(); ++i) {
    INFO("gradient " << i - 1);
    expect_fingerprint(outcome.gradients.at(i - 1), c.fingerprints[i], c.dtype);
  }
}

// A fingerprint is too coarse for the narrower floats, so they are compared with f64, element by element.
void check_against_f64(const Case& c) {
  std::vector<Tensor> inputs = c.inputs;
  for (Tensor& x : inputs) x = is_floating(x.dtype()) ? x.astype(DType::f64) : x;
  const Function rounded = [&](Inputs& x) { return c.function(x).astype(c.result_dtype); };
  Outcome expected = evaluate(rounded, inputs, c.output_gradient);
  for (Tensor& gradient : expected.gradients) gradient = gradient.astype(c.dtype);
  expect_same_outcome(evaluate(c), expected);
}

void check_large(const Case& c) {
  if (is_floating(c.dtype) && c.dtype != DType::f64) {
    check_against_f64(c);
  } else {
    check_against_fingerprints(c);
  }
}

class OpRecorder : public Interceptor {
 public:
  OpRecorder() { attach(); }

  Tensors intercept(const Call& call) override {
    seen_.insert(&call.op);
    return Interceptor::intercept(call);
  }

  bool has_seen(const Op* op) const { return seen_.contains(op); }

 private:
  std::set<const Op*> seen_;
};

TEST_CASE("values and gradients are PyTorch's") { for_each_case(Kind::ordinary, check_against_reference); }

TEST_CASE("the default dtype changes no result that has floating-point inputs") {
  for_each_case(Kind::ordinary, {DType::f16, DType::f32}, [](const Case& c) {
    const Switched wide(set_default_f64);
    check_against_reference(c);
  });
}

TEST_CASE("NaN and infinities give what they give in PyTorch") {
  for_each_case(Kind::non_finite, check_against_reference);
}

TEST_CASE("empty inputs give what they give in PyTorch") { for_each_case(Kind::empty, check_against_reference); }

TEST_CASE("large inputs give PyTorch's values and gradients") { for_each_case(Kind::large, check_large); }

TEST_CASE("every instruction set gives PyTorch's values and gradients", "[cpu]") {
  for_each_instruction_set([] {
    for_each_case(Kind::ordinary, check_against_reference);
    for_each_case(Kind::non_finite, check_against_reference);
    for_each_case(Kind::large, {DType::u8, DType::i64, DType::f32, DType::f64}, check_large);
  });
}

TEST_CASE("every primitive has a row") {
  std::set<const Op*> reached;
  for_each_case(Kind::ordinary, [&](const Case& c) {
    const OpRecorder recorder;  // Only here, so that the ops which build a case do not count.
    evaluate(c);
    for (const Op* op : prim::all()) {
      if (recorder.has_seen(op)) reached.insert(op);
    }
  });
  for (const Op* op : prim::all()) {
    INFO("no row of tests/ops/table/rows/ reaches " << op->name);
    CHECK(reached.contains(op));
  }
}

TEST_CASE("every row has reference values, under a name of its own") {
  std::set<std::string> unclaimed = referenced_rows();
  for (const Row& row : rows()) {
    INFO("add " << row.name << " to a table in tools/reference/, and run tools/reference/generate");
    CHECK(unclaimed.erase(std::string(row.name)) == 1);
  }
}

}  // namespace
}  // namespace reel::testing
