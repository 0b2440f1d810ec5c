// The op table under the NaN guard, which must not stop at a value that an op makes and then discards.
#include <catch2/catch_test_macros.hpp>

#include "reel/debug/nan_guard.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"
#include "tests/ops/table/evaluate.h"

namespace reel::testing {
namespace {

bool is_finite(const Tensor& x) { return all(isfinite(x)).item<bool>(); }

void check_guarded(const Case& c, const std::vector<Tensor>& inputs) {
  Outcome plain;
  try {
    plain = evaluate(c.function, inputs, c.output_gradient);
  } catch (const Error&) {
    return;  // Such as a matrix of zeros, which is singular.
  }
  const auto run = [&] {
    const debug::NanGuard guard;
    return evaluate(c.function, inputs, c.output_gradient);
  };
  if (is_finite(plain.output) && std::ranges::all_of(plain.gradients, is_finite)) {
    expect_same_outcome(run(), plain);
  } else {
    CHECK_THROWS_AS(run(), debug::NonFinite);
  }
}

TEST_CASE("the NaN guard stops a row exactly if its values or gradients are not finite") {
  for_each_case(Kind::ordinary, {DType::f32, DType::f64}, [](const Case& c) {
    check_guarded(c, c.inputs);
    for (const double value : {0.0, 1.0}) {  // Kinks, ties and poles.
      CAPTURE(value);
      std::vector<Tensor> inputs = c.inputs;
      for (Tensor& input : inputs) input = is_floating(input.dtype()) ? full_like(input, value) : input;
      check_guarded(c, inputs);
    }
  });
}

}  // namespace
}  // namespace reel::testing
