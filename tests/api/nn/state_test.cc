// State dicts, and tied and frozen parameters.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/autograd/gradient_tape.h"
#include "reel/graph/trace.h"
#include "reel/nn/init.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"
#include "tests/api/nn/tied.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Names = std::vector<std::string>;

void expect_state(const nn::Module& model, const StateDict& expected) {
  REQUIRE(model.state_dict().size() == expected.size());
  for (const auto& [name, value] : model.state_dict()) expect_equal(value, expected.at(name));
}

TEST_CASE("a state dict is a snapshot, which loads into another model") {
  const Tied source, model;
  const StateDict values = source.state_dict();
  const Tensor bias = values.at("head.bias") + 0;
  source.head.bias->assign_add(1);
  const SkippedKeys skipped = model.load_state_dict(values);
  CHECK((skipped.missing.empty() && skipped.unexpected.empty()));
  expect_state(model, values);
  model.head.bias->assign_add(1);
  expect_equal(values.at("head.bias"), bias);
}

TEST_CASE("a mismatch lists every wrong key, and changes nothing") {
  const Tied model;
  const StateDict before = model.state_dict();
  StateDict values = Tied().state_dict();
  values.erase("norms.0.bias");
  values.erase("norms.0.running_var");
  values["extra"] = values["head.scale"] = ones({1});
  values["head.bias"] = ones({500, 1});
  values["norms.0.weight"] = ones({3}, DType::i64);
  expect_error([&] { model.load_state_dict(values); },
               {"load_state_dict", "missing: 'norms.0.bias'", "missing: 'norms.0.running_var'", "unexpected: 'extra'",
                "unexpected: 'head.scale'", "'head.bias' is f32[500, 1]", "'norms.0.weight' is i64[3]"});
  expect_error([&] { model.load_state_dict(values, {.strict = false}); }, {"'head.bias'", "'norms.0.weight'"});
  expect_state(model, before);
}

TEST_CASE("a load that is not strict says what it passed over") {
  const nn::Linear layer(2, 1);
  const Tensor bias = *layer.bias;
  const SkippedKeys skipped = layer.load_state_dict({{"weight", ones({1, 2})}, {"other", bias}}, {.strict = false});
  CHECK(skipped.missing == Names{"bias"});
  CHECK(skipped.unexpected == Names{"other"});
  expect_state(layer, {{"weight", ones({1, 2})}, {"bias", bias}});
}

TEST_CASE("a tied parameter needs one of its names, and several must agree") {
  const Tied model;
  for (const char* left_out : {"table.weight", "head.weight"}) {
    const StateDict all = Tied().state_dict();
    StateDict values = all;
    values.erase(left_out);
    model.load_state_dict(values);
    expect_state(model, all);
  }
  StateDict values = model.state_dict();
  values["head.weight"] += 1;
  expect_error([&] { model.load_state_dict(values); }, {"'table.weight' and 'head.weight'", "differ"});
  values["head.weight"] = values["table.weight"] = full({500, 3}, NAN);
  model.load_state_dict(values);
  expect_state(model, values);
}

TEST_CASE("a tied parameter gets the gradients of all its uses") {
  const Tied model;
  nn::init::ones(model.table.weight);
  GradientTape tape;
  const Tensor gradient = tape.gradient(sum(model.head(model.table(tensor(7)))), model.head.weight);
  expect_equal(gradient[Slice(6, 8)], tensor({{1.0, 1.0, 1.0}, {501.0, 501.0, 501.0}}));
}

TEST_CASE("a load converts dtypes and layouts, and a traced function sees it") {
  const nn::Linear layer(2, 2);
  const auto traced = trace(layer);
  traced(ones({2}));
  layer.freeze();
  layer.load_state_dict({{"weight", transpose(tensor({{1, 2}, {3, 4}}, DType::bf16, Device::cpu()))},
                         {"bias", broadcast_to(tensor(0.5, DType::f64), {2})}});
  expect_equal(traced(ones({2})), tensor({4.5, 6.5}));
  CHECK(traced.trace_count() == 1);
  CHECK(layer.weight.is_frozen());
}

TEST_CASE("restore converts integers, but refuses to change one, and a name that stands twice") {
  const Variable count(tensor(0, DType::i8));
  restore({{"count", count}}, {{"count", tensor(7)}});
  expect_error([&] { restore({{"count", count}}, {{"count", tensor(300)}}); }, {"'count'", "i8"});
  expect_error([&] { restore({{"count", count}}, {{"count", Tensor()}}); }, {"'count'", "undefined"});
  expect_equal(count, tensor(7, DType::i8));
  expect_error([&] { values_of({{"a", count}, {"a", count}}); }, {"two Variables", "'a'"});
}

TEST_CASE("restore converts between signed and unsigned integers only the values that fit") {
  const auto restored = [](const Tensor& value, DType dtype) {
    const Variable variable(zeros({1}, dtype));
    restore({{"n", variable}}, {{"n", value}});
    return variable.value();
  };
  const auto u64 = [](uint64_t value) { return from_vector(std::vector{value}, {1}); };
  CHECK(restored(u64(UINT64_MAX), DType::u64).item<uint64_t>() == UINT64_MAX);
  CHECK(restored(u64(INT64_MAX), DType::i64).item<int64_t>() == INT64_MAX);
  CHECK(restored(u64(UINT32_MAX), DType::u32).item<uint32_t>() == UINT32_MAX);
  CHECK(restored(tensor({65535}), DType::u16).item<uint16_t>() == 65535);
  expect_error([&] { restored(u64(uint64_t{1} << 63), DType::i64); }, {"out of range", "i64"});
  expect_error([&] { restored(tensor({-1}), DType::u64); }, {"out of range", "u64"});
  expect_error([&] { restored(tensor({-1}, DType::i8), DType::u32); }, {"out of range", "u32"});
  expect_error([&] { restored(tensor({65536}), DType::u16); }, {"out of range", "u16"});
}

}  // namespace
}  // namespace reel::testing
