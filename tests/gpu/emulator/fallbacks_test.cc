// What Reel does when a library refuses work, which only the emulator does on request.
#include "reel/device/cuda/host/fallbacks.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cstdlib>

#include "reel/core/log.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Catch::Matchers::ContainsSubstring;
using cuda::Fallback;

// Makes the emulator refuse something, and collects the warnings.
struct Refusing {
  explicit Refusing(const char* what) {
    setenv("EMULATOR_REFUSES", what, 1);
    logging::set_sink([this](logging::Level, std::string_view line) { warnings.emplace_back(line); });
  }
  Refusing(const Refusing&) = delete;
  Refusing& operator=(const Refusing&) = delete;
  ~Refusing() {
    logging::set_sink({});
    unsetenv("EMULATOR_REFUSES");
  }

  void expect_one_warning(const std::string& part) const {
    REQUIRE(warnings.size() == 1);
    CHECK_THAT(warnings[0], ContainsSubstring(part));
  }

  std::vector<std::string> warnings;
};

TEST_CASE("a capture that fails is warned of once, and counted", "[falls back]") {
  const Refusing refusing("graphs");
  const auto twice = trace([](const Tensor& x) { return x + x; });
  for (int call = 0; call < 4; ++call) expect_equal(twice(full({3}, call)), full({3}, 2 * call));
  refusing.expect_one_warning("CUDA graph could not be captured");
  CHECK(cuda::fallback_count(Fallback::failed_capture) == 2);  // A graph has two forms.
  CHECK_THAT(describe_devices(), ContainsSubstring("2 failed captures"));
}

TEST_CASE("a product that cuBLASLt rejects is warned of once, and counted", "[falls back]") {
  const Refusing refusing("products");
  for (const int64_t inner : {3, 5})
    expect_equal(matmul(ones({2, inner}), ones({inner, 7})), full({2, 7}, 1.0 * inner));
  expect_equal(matmul(tensor({{2}}), tensor({{3}})), tensor({{6}}));  // Integers never go to cuBLASLt.
  refusing.expect_one_warning("matmul(f32[2, 3], f32[3, 7])");
  CHECK(cuda::fallback_count(Fallback::rejected_product) == 2);
}

TEST_CASE("an op that cuDNN refuses is warned of, but dropout does not switch to other numbers", "[falls back]") {
  const Refusing refusing("engines");
  const Tensor x = ones({1, 1, 3, 8}, DType::bf16);
  expect_close(scaled_dot_product_attention(x, x, x), x);
  refusing.expect_one_warning("cuDNN");
  CHECK(cuda::fallback_count(Fallback::refused_by_cudnn) == 1);
  expect_error([&] { scaled_dot_product_attention(x, x, x, {.dropout = 0.5}); }, {"cuDNN", "f32"});
}

TEST_CASE("matrices on which the Jacobi method fails get their SVD from gesvd") {
  const Shape shape = GENERATE(Shape{4, 5, 3}, Shape{3, 2, 4});
  const Tensor a = random::normal(shape, DType::f64), expected = linalg::svdvals(a.to(Device::cpu()));
  const Refusing refusing("jacobi");
  expect_close(linalg::svdvals(a), expected);
  const auto [u, s, vh] = linalg::svd(a, {.full_matrices = false});
  expect_close(s, expected);
  expect_close(matmul(u * expand_dims(s, -2), vh), a, Tolerance{.absolute = 1e-12});
}

TEST_CASE("the list of devices says where each library came from") {
  const std::string text = describe_devices();
  for (const char* file :
       {"cuda.so.1", "nvrtc.so.13", "cublasLt.so.13", "cublas.so.13", "cudnn.so.9", "cusolver.so.12", "nccl.so.2"}) {
    CHECK_THAT(text, ContainsSubstring(std::string("tests/gpu/emulator/lib") + file + "\n"));
  }
  CHECK_THAT(text, ContainsSubstring("NCCL: 2.28.9, from /"));
}

}  // namespace
}  // namespace reel::testing
