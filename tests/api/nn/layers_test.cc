// Each layer against PyTorch's, and what each refuses.
#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/graph/trace.h"
#include "reel/nn/convolution.h"
#include "reel/nn/embedding.h"
#include "reel/nn/linear.h"
#include "reel/nn/normalization.h"
#include "reel/nn/stateless.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "tests/api/nn/reference.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using namespace nn;

TEST_CASE("Linear and Embedding match PyTorch") {
  expect_like_pytorch("Linear", Linear(3, 2));
  expect_like_pytorch("Embedding", Embedding(5, 3, {.padding_idx = -2}));
}

TEST_CASE("convolution layers match PyTorch") {
  expect_like_pytorch("Conv1d", Conv1d(4, 2, 3, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2}));
  expect_like_pytorch("Conv1d/edge", Conv1d(1, 2, 3, {.padding = 2, .bias = false, .padding_mode = PadMode::edge}));
  expect_like_pytorch("Conv2d", Conv2d(2, 3, {2, 3}, {.padding = {1, 2}, .padding_mode = PadMode::reflect}));
  expect_like_pytorch("Conv3d", Conv3d(2, 2, {2, 1, 3}, {.stride = {2, 1, 1}, .padding = {1, 0, 1}}));
  expect_like_pytorch(
      "ConvTranspose1d",
      ConvTranspose1d(2, 6, 3, {.stride = 2, .padding = 1, .output_padding = 1, .dilation = 3, .groups = 2}));
  expect_like_pytorch("ConvTranspose2d",
                      ConvTranspose2d(2, 3, {3, 2}, {.stride = {2, 1}, .padding = {1, 0}, .output_padding = {1, 0}}));
  expect_like_pytorch("ConvTranspose3d", ConvTranspose3d(2, 1, {2, 1, 2}, {.stride = 2, .bias = false}));
}

TEST_CASE("norms match PyTorch") {
  expect_like_pytorch("BatchNorm1d", BatchNorm1d(3));
  expect_like_pytorch("BatchNorm1d/cumulative", BatchNorm1d(2, {.momentum = std::nullopt, .affine = false}));
  expect_like_pytorch("BatchNorm2d", BatchNorm2d(2, {.eps = 0.1, .momentum = 0.3}));
  expect_like_pytorch("BatchNorm3d", BatchNorm3d(2, {.track_running_stats = false}));
  expect_like_pytorch("InstanceNorm1d", InstanceNorm1d(2));
  expect_like_pytorch("InstanceNorm2d", InstanceNorm2d(2, {.affine = true, .track_running_stats = true}));
  expect_like_pytorch("InstanceNorm3d", InstanceNorm3d(2, {.eps = 0.1, .affine = true}));
  expect_like_pytorch("GroupNorm", GroupNorm(2, 4, {.eps = 0.1}));
  expect_like_pytorch("GroupNorm/plain", GroupNorm(1, 2, {.affine = false}));
  expect_like_pytorch("LayerNorm", LayerNorm(4));
  expect_like_pytorch("LayerNorm/no_bias", LayerNorm({2, 3}, {.bias = false}));
  expect_like_pytorch("LayerNorm/plain", LayerNorm(4, {.elementwise_affine = false}));
  expect_like_pytorch("RMSNorm", RMSNorm({2, 3}));
  expect_like_pytorch("RMSNorm/plain", RMSNorm(4, {.eps = 0.1, .elementwise_affine = false}));
}

TEST_CASE("layers without Variables match PyTorch") {
  expect_like_pytorch("Identity", Identity());
  expect_like_pytorch("ReLU", ReLU());
  expect_like_pytorch("LeakyReLU", LeakyReLU());
  expect_like_pytorch("ELU", ELU());
  expect_like_pytorch("GELU", GELU());
  expect_like_pytorch("GELUTanh", GELUTanh());
  expect_like_pytorch("SiLU", SiLU());
  expect_like_pytorch("Sigmoid", Sigmoid());
  expect_like_pytorch("LogSigmoid", LogSigmoid());
  expect_like_pytorch("Softplus", Softplus());
  expect_like_pytorch("Tanh", Tanh());
  expect_like_pytorch("Softmax", Softmax(0));
  expect_like_pytorch("LogSoftmax", LogSoftmax(-1));
  expect_like_pytorch("Flatten", Flatten(0, 1));
  expect_like_pytorch("MaxPool1d", MaxPool1d(2, {.padding = 1}));
  expect_like_pytorch("MaxPool2d", MaxPool2d(2, {.padding = 1}));
  expect_like_pytorch("MaxPool3d", MaxPool3d(2, {.padding = 1}));
  expect_like_pytorch("AvgPool1d", AvgPool1d(2, {.padding = 1}));
  expect_like_pytorch("AvgPool2d", AvgPool2d(2, {.padding = 1}));
  expect_like_pytorch("AvgPool3d", AvgPool3d(2, {.padding = 1}));
  expect_like_pytorch("AdaptiveMaxPool1d", AdaptiveMaxPool1d(2));
  expect_like_pytorch("AdaptiveMaxPool2d", AdaptiveMaxPool2d(2));
  expect_like_pytorch("AdaptiveMaxPool3d", AdaptiveMaxPool3d(2));
  expect_like_pytorch("AdaptiveAvgPool1d", AdaptiveAvgPool1d(2));
  expect_like_pytorch("AdaptiveAvgPool2d", AdaptiveAvgPool2d(2));
  expect_like_pytorch("AdaptiveAvgPool3d", AdaptiveAvgPool3d(2));
}

TEST_CASE("Dropout2d drops whole channels, and draws the same when traced") {
  const Dropout2d layer(0.75);
  const Tensor x = ones({20, 50, 2, 3});
  random::seed(1);
  const Tensor y = layer(x), channels = max(y, {2, 3});
  expect_equal(min(y, {2, 3}), channels);
  CHECK(all(logical_or(channels == 0, channels == 4)).item<bool>());
  CHECK(std::abs(mean(channels == 0).item<double>() - 0.75) < 0.069);  // Five standard errors.
  random::seed(1);
  expect_equal(trace(layer)(x), y);
  layer.eval();
  expect_equal(layer(x), x);
}

TEST_CASE("Dropout1d drops whole channels of sequences") {
  random::seed(1);
  const Tensor y = Dropout1d(0.5)(ones({20, 50, 6}));
  expect_equal(min(y, 2), max(y, 2));
  CHECK(min(y).item<double>() == 0);
  CHECK(max(y).item<double>() == 2);
}

TEST_CASE("Embedding starts standard normal but for its padding, and refuses a row that it lacks") {
  random::seed(1);
  const Embedding table(3, 1000, {.padding_idx = 1});
  expect_equal(table(tensor(1)), zeros({1000}));
  expect_close(mean(square(table(tensor({0, 2}, DType::u8)))), tensor(1.0), Tolerance{.absolute = 0.16});
  CHECK(table(zeros({2, 0}, DType::i64)).shape() == Shape{2, 0, 1000});
  const std::string_view caller = table.weight.device() == Device::cpu() ? "Embedding" : "gather";
  for (const int row : {-1, 3}) {
    expect_error([&] { table(tensor({0, row})); }, {caller, "out of range"});
    expect_error([&] { trace(table)(tensor({0, row})); }, {"gather", "out of range"});
  }
  expect_error([&] { table(ones({2})); }, {"Embedding", "f32[2]"});
  expect_error([] { Embedding(3, 2, {.padding_idx = 3}); }, {"Embedding", "padding_idx"});
}

TEST_CASE("layers refuse bad sizes in their own names") {
  expect_error([] { Conv1d(3, 4, 3, {.groups = 2}); }, {"Conv1d", "2 groups"});
  expect_error([] { ConvTranspose3d(2, 2, {1, 0, 1}); }, {"ConvTranspose3d", "[1, 0, 1]"});
  expect_error([] { BatchNorm1d(2)(ones({2, 2, 2, 2})); }, {"BatchNorm1d", "[2, 2, 2, 2]"});
  expect_error([] { BatchNorm3d(2, {.momentum = 2}); }, {"BatchNorm3d", "momentum"});
  expect_error([] { InstanceNorm2d(2)(ones({3, 2, 2})); }, {"InstanceNorm2d", "[3, 2, 2]"});
  expect_error([] { InstanceNorm1d(2)(ones({4, 2, 1})); }, {"InstanceNorm1d", "at least 2"});
  expect_error([] { GroupNorm(2, 3); }, {"GroupNorm", "3 channels"});
  expect_error([] { RMSNorm(-1); }, {"RMSNorm", "-1"});
  expect_error([] { Dropout(1.5); }, {"Dropout", "1.5"});
  expect_error([] { Dropout3d()(ones({2, 2, 2})); }, {"Dropout3d", "[2, 2, 2]"});
}

}  // namespace
}  // namespace reel::testing
