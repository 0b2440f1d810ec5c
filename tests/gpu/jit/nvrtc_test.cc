// The real NVRTC, which needs no GPU.
#include "reel/device/cuda/jit/nvrtc.h"

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "tests/support/expect.h"

namespace reel::testing {
namespace {

constexpr const char* source = R"(#include "elements.cuh"
using namespace reel::cuda;
extern "C" __global__ void narrow(const f32* x, bf16* y, f16* z) { *y = convert<bf16>(*x), *z = convert<f16>(*x); })";

TEST_CASE("NVRTC gives machine code for the GPUs that it knows, and PTX for newer ones") {
  for (const int architecture : {75, 80, 90, 100}) CHECK(cuda::compile(source, architecture).starts_with("\177ELF"));
  CHECK(cuda::compile(source, 990).find(".entry narrow") != std::string::npos);
  CHECK(cuda::compilation_key(source, 80) != cuda::compilation_key(source, 90));
}

TEST_CASE("every dtype has a type of its name and size in a kernel") {
  std::string text = "#include \"elements.cuh\"\nusing namespace reel::cuda;\n";
  for (const DType dtype : detail::all_dtypes) {
    const std::string name(format_as(dtype));
    text += "static_assert(sizeof(" + name + ") == " + std::to_string(itemsize(dtype)) + ");\n";
    if (!is_integer(dtype)) continue;
    text += "static_assert(is_unsigned<" + name + "> == " + (is_unsigned_integer(dtype) ? "true" : "false") + ");\n";
  }
  CHECK_NOTHROW(cuda::compile(text + "extern \"C\" __global__ void nothing() {}", 90));
}

TEST_CASE("a kernel that does not compile gives the compiler's message") {
  expect_error([] { cuda::compile("nonsense here;", 90); }, {"NVRTC", "kernel.cu(1)", "nonsense"});
}

}  // namespace
}  // namespace reel::testing
