// State dicts, tied and frozen parameters, initialisers, and the summary.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>
#include <sstream>

#include "reel/autograd/gradient_tape.h"
#include "reel/graph/trace.h"
#include "reel/nn/attention.h"
#include "reel/nn/convolution.h"
#include "reel/nn/embedding.h"
#include "reel/nn/init.h"
#include "reel/nn/normalization.h"
#include "reel/nn/summary.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/grids.h"
#include "reel/ops/matmul.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/statistics.h"
#include "reel/ops/view.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

namespace init = nn::init;
using Names = std::vector<std::string>;

struct Tied : nn::Module {
  nn::Embedding table{500, 3};
  std::vector<nn::BatchNorm1d> norms{nn::BatchNorm1d(3)};
  nn::Linear head{3, 500};

  Tied() { head.weight = table.weight; }
  nn::Parts parts() const override { return {{"table", table}, {"norms", norms}, {"head", head}}; }
};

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
  init::ones(model.table.weight);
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

TEST_CASE("the summary counts each Variable once") {
  const Tied model;
  model.norms[0].freeze();
  const nn::Summary summary = nn::summary(model);
  CHECK(summary.trainable.elements == 2000);
  CHECK(summary.frozen.bytes == 24);
  CHECK(summary.buffers.bytes == 32);
  CHECK((std::ostringstream() << summary).str() ==
        "part                     shape        elements\n"
        "----------------------------------------------\n"
        "table                                    1,500\n"
        "  weight                 f32[500, 3]     1,500\n"
        "norms                                       13\n"
        "  0                                         13\n"
        "    weight               f32[3]              3  frozen\n"
        "    bias                 f32[3]              3  frozen\n"
        "    running_mean         f32[3]              3  buffer\n"
        "    running_var          f32[3]              3  buffer\n"
        "    num_batches_tracked  i64[]               1  buffer\n"
        "head                                       500\n"
        "  weight                 f32[500, 3]         0  tied to table.weight\n"
        "  bias                   f32[500]          500\n"
        "----------------------------------------------\n"
        "trainable                                2,000  7.8 KiB\n"
        "frozen                                       6  24 B\n"
        "buffers                                      7  32 B\n"
        "total                                    2,013  7.9 KiB\n");
  model.freeze(false);
  CHECK(nn::summary(model).trainable.elements == 2006);
}

// Within five standard errors. The largest magnitude tells a uniform distribution from a normal one.
void expect_distribution(const Tensor& values, double centre, double spread, bool is_uniform) {
  const Tensor z = (values - centre) / spread;
  const double error = 5 / std::sqrt(static_cast<double>(z.size()));
  CHECK(std::abs(mean(z).item<double>()) < error);
  CHECK(std::abs(stddev(z).item<double>() - 1) < error / std::numbers::sqrt2);
  CHECK((max(abs(z)).item<double>() < std::numbers::sqrt3 + 1e-5) == is_uniform);
}

TEST_CASE("initialisers have the distributions of their definitions") {
  random::seed(1);
  const Variable w(zeros({200, 50, 2}));  // Its fan-in is 100, and its fan-out 400.
  init::constant(w, 3);
  expect_equal(w, full(w.shape(), 3.0));
  init::uniform(w, 1, 3);
  expect_distribution(w, 2, std::sqrt(1.0 / 3), true);
  init::normal(w, 1, 3);
  expect_distribution(w, 1, 3, false);
  init::xavier_uniform(w, 2);
  expect_distribution(w, 0, 2 * std::sqrt(2.0 / 500), true);
  init::xavier_normal(w);
  expect_distribution(w, 0, std::sqrt(2.0 / 500), false);
  init::kaiming_uniform(w, {.negative_slope = 2});
  expect_distribution(w, 0, std::sqrt(0.4 / 100), true);
  init::kaiming_normal(w, {.mode = init::FanMode::fan_out, .nonlinearity = init::Nonlinearity::relu});
  expect_distribution(w, 0, std::sqrt(2.0 / 400), false);
  init::trunc_normal(w, 1, 2, 1, INFINITY);  // The half-normal distribution.
  expect_distribution(w, 1 + 2 * std::sqrt(2 / std::numbers::pi), 2 * std::sqrt(1 - 2 / std::numbers::pi), false);
  CHECK(min(w).item<double>() >= 1);
  init::trunc_normal(w);
  expect_distribution(w, 0, 0.879626, false);  // The square root of 1 - 4 phi(2) / erf(sqrt 2).
  CHECK(max(abs(w)).item<double>() <= 2);
  CHECK(init::calculate_gain(init::Nonlinearity::tanh) == 5.0 / 3);

  expect_error([] { init::xavier_uniform(Variable(zeros({3}))); }, {"xavier_uniform", "2 axes"});
  expect_error([&] { init::trunc_normal(w, 0, 1, 2, -2); }, {"trunc_normal", "from 2 to -2"});
}

TEST_CASE("orthogonal fills the shorter side") {
  const Variable wide(zeros({3, 2, 4})), tall(zeros({5, 3}));
  init::orthogonal(wide, 2);
  init::orthogonal(tall);
  const Tensor rows = flatten(wide, 1);
  expect_close(matmul(rows, transpose(rows)) / 4, eye(3));
  expect_close(matmul(transpose(tall), tall), eye(3));
}

TEST_CASE("transposed convolutions and attention start as PyTorch's do") {
  random::seed(1);
  const nn::ConvTranspose1d convolution(8, 2000, 3, {.groups = 4});
  for (const Variable& each : convolution.parameters()) expect_distribution(each, 0, std::sqrt(1.0 / 3 / 1500), true);
  const nn::MultiheadAttention fused(64, 2), separate(64, 2, {.kdim = 192});
  expect_distribution(*fused.in_proj_weight, 0, std::sqrt(2.0 / 256), true);
  expect_distribution(*separate.k_proj_weight, 0, std::sqrt(2.0 / 256), true);
  expect_distribution(*separate.v_proj_weight, 0, std::sqrt(2.0 / 128), true);
  expect_distribution(fused.out_proj.weight, 0, std::sqrt(1.0 / 3 / 64), true);
  expect_equal(*fused.in_proj_bias, zeros({192}));
  expect_equal(*fused.out_proj.bias, zeros({64}));
}

}  // namespace
}  // namespace reel::testing
