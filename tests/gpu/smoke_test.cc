// One small case for each of NVIDIA's libraries. On a new machine, run-tests gives each a process of its own, first.
#include <catch2/catch_test_macros.hpp>

#include "reel/device/cuda/host/fallbacks.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("smoke: driver") { CHECK(tensor({1, 2, 3}).to_vector<int64_t>() == std::vector<int64_t>{1, 2, 3}); }

TEST_CASE("smoke: NVRTC") { CHECK(sum(tensor({1.0, 2.0}) * 3).item<double>() == 9); }

TEST_CASE("smoke: graphs") {
  const auto fallbacks = [] {
    return cuda::fallback_count(cuda::Fallback::uncapturable_step) + cuda::unexpected_fallbacks();
  };
  const int64_t before = fallbacks();
  const Variable total(tensor(0.0));
  const auto add = trace([&](const Tensor& x) { cond(x > 5, [&] { total.assign_add(x); }, [] {}); });
  for (int call = 1; call <= 10; ++call) add(tensor(1.0 * call));
  expect_equal(total, tensor(6.0 + 7 + 8 + 9 + 10));
  CHECK(fallbacks() == before);
}

TEST_CASE("smoke: cuBLASLt") {
  const auto filled = [](const Shape& shape, int value) { return full(shape, value, DType::bf16); };
  expect_equal(linear(filled({8, 16}, 1), filled({8, 16}, 2), filled({8}, 3)), filled({8, 8}, 35));
}

TEST_CASE("smoke: cuDNN-convolution") {
  expect_equal(conv2d(ones({2, 8, 5, 5}), ones({8, 8, 3, 3})), full({2, 8, 3, 3}, 72.0));
}

TEST_CASE("smoke: cuDNN-attention") {
  const Tensor x = ones({1, 2, 64, 64}, DType::bf16);
  expect_close(scaled_dot_product_attention(x, x, x, {.causal = true}), x);
}

TEST_CASE("smoke: cuSOLVER") {
  const Tensor a = tensor({{4.0, 2.0}, {2.0, 10.0}});
  expect_close(linalg::cholesky(a), tensor({{2.0, 0.0}, {1.0, 3.0}}));
  expect_close(linalg::solve(a, tensor({8.0, 22.0})), tensor({1.0, 2.0}));
}

}  // namespace
}  // namespace reel::testing
