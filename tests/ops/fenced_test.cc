// No sanitizer sees what oneDNN's generated code touches. Here each buffer ends at a page that faults, and the shapes
// are the small and odd ones that leave a vector partly empty.
#include <sys/mman.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <random>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace {

constexpr size_t page = 4096, address_space = size_t{1} << 40;

constinit std::atomic<char*> first = nullptr;
constinit std::atomic<size_t> used = 0;

size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" void __libc_free(void* block);

// The page before a block's first holds the size of its mapping.
extern "C" int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  static char* const start = first =
      static_cast<char*>(mmap(nullptr, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  const size_t aligned = rounded(bytes, std::min(alignment, page)), mapped = rounded(aligned, page) + page;
  char* pages = start + used.fetch_add(mapped + 16 * page);
  if (mprotect(pages, mapped, PROT_READ | PROT_WRITE) != 0) return ENOMEM;
  *reinterpret_cast<size_t*>(pages) = mapped;
  *block = pages + mapped - aligned;
  return 0;
}

extern "C" void free(void* block) noexcept {
  const size_t offset = static_cast<char*>(block) - first.load();
  if (!first || offset >= address_space) return __libc_free(block);
  char* pages = first + offset / page * page - page;
  mmap(pages, *reinterpret_cast<size_t*>(pages), PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
       0);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)

namespace reel::testing {
namespace {

// In f64 no kernel is oneDNN's.
void expect_as_in_f64(const std::function<Tensor(const Tensor&, const Tensor&)>& op, const Shape& a, const Shape& b) {
  const std::vector inputs{random::normal(a), random::normal(b)};
  const auto in = [&](DType dtype) {
    const auto loss = [&](const std::vector<Tensor>& x) { return sum(sin(op(x[0], x[1]))); };
    return grad(loss)(std::vector{inputs[0].astype(dtype), inputs[1].astype(dtype)});
  };
  const std::vector<Tensor> actual = in(DType::f32), expected = in(DType::f64);
  for (const size_t i : {0, 1}) expect_close(actual[i].astype(DType::f64), expected[i], Tolerance{1e-3, 1e-3});
}

}  // namespace

TEST_CASE("convolutions and products of small, odd shapes stay within their memory") {
  expect_as_in_f64([](auto& x, auto& w) { return conv2d(x, w, {.stride = 2}); }, {4, 4, 8, 8}, {6, 4, 1, 1});

  std::mt19937 generator(1);  // NOLINT(bugprone-random-generator-seed): the same cases every time.
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(generator() % most); };
  const char* asked = std::getenv("REEL_TEST_PROGRAMS");
  for (int i = 0, count = asked ? std::stoi(asked) : 300; i < count; ++i) {
    set_thread_count(static_cast<int>(up_to(3)));
    const int64_t groups = i % 4 == 0 ? up_to(9) : 1, in = up_to(groups > 1 ? 3 : 20), out = up_to(groups > 1 ? 3 : 20);
    const int64_t kernel = i % 2 == 0 ? up_to(3) : 1, stride = up_to(3), padding = up_to(kernel) - 1;
    const Shape image{up_to(4), groups * in, kernel + up_to(9) - 1, kernel + up_to(9) - 1};
    const Shape weight{groups * out, in, kernel, kernel}, left{up_to(40), up_to(40)}, right{left[1], up_to(40)};
    CAPTURE(i, image, weight, stride, padding, left, right);
    const Conv2dOptions options{.stride = stride, .padding = padding, .groups = groups};
    expect_as_in_f64([&](auto& x, auto& w) { return conv2d(x, w, options); }, image, weight);
    expect_as_in_f64([](auto& a, auto& b) { return matmul(a, b); }, left, right);
  }
}

TEST_CASE("products that take several blocks are right in every layout") {
  for (const int threads : {1, 2, 5}) {
    set_thread_count(threads);
    for (const auto& [m, n, k] : {std::array<int64_t, 3>{131, 203, 17}, {17, 850, 333}, {53, 9, 700}, {49, 130, 129}}) {
      CAPTURE(threads, m, n, k);
      expect_as_in_f64([](auto& a, auto& b) { return matmul(a, b) / 8; }, {m, k}, {k, n});
      expect_as_in_f64([](auto& a, auto& b) { return matmul(transpose(a), transpose(b)) / 8; }, {k, m}, {n, k});
      const auto layer = [](const Tensor& a, const Tensor& b) { return (matmul(a, b) + b[0]) / 8; };
      expect_as_in_f64([&](auto& a, auto& b) { return layer(a[Slice({}, {}, -1)], b); }, {m, k}, {k, n});
      const Tensor a = random::normal({m, k}), b = random::normal({k, n});
      expect_close(trace(layer)(a, b).astype(DType::f64), layer(a.astype(DType::f64), b.astype(DType::f64)),
                   Tolerance{0, 1e-4});
    }
  }
}

TEST_CASE("3x3 convolutions with many channels are right at the edges, and keep a NaN in its place") {
  for (const auto& [threads, padding, in, out] : {std::array{1, 1, 32, 33}, {2, 0, 35, 32}, {3, 2, 70, 137}}) {
    CAPTURE(threads, padding, in, out);
    set_thread_count(threads);
    const Conv2dOptions options{.padding = {padding, 1}};
    const Shape image{5, in, 13, 12 + threads}, weight{out, in, 3, 3};
    expect_as_in_f64([&](auto& x, auto& w) { return conv2d(x, w, options) / 16; }, image, weight);

    const auto block = [&](const Tensor& x, const Tensor& w, const Tensor& addend) {
      return conv2d(x, w, w[{Slice(), 0, 0, 0}], options) + addend;
    };
    const Tensor x = where(random::bernoulli(image, 2e-4), NAN, random::normal(image)), w = random::normal(weight);
    const Tensor addend = random::normal(conv2d(x, w, options).shape());
    expect_close(trace(block)(x, w, addend).astype(DType::f64),
                 block(x.astype(DType::f64), w.astype(DType::f64), addend.astype(DType::f64)), Tolerance{0, 2e-4});
  }
}

TEST_CASE("recurrent layers are right when threads divide the sequences") {
  for (const int threads : {1, 3}) {
    set_thread_count(threads);
    const nn::LSTM lstm(5, 21);
    const nn::GRU gru(5, 35);
    const Tensor x = random::normal({4, 29, 5});
    const auto loss = [&](const Tensor& y) { return sum(sin(lstm(y).output)) + sum(sin(gru(y).output)); };
    // A few sequences at a time go the other way, which PyTorch's values check.
    const auto in_groups = [&](const Tensor& y) {
      Tensor total = tensor(0.0);
      for (const Tensor& group : split(y, {7, 14, 21, 28}, 1)) total += loss(group);
      return total;
    };
    expect_close(loss(x), in_groups(x), Tolerance{1e-5, 1e-4});
    expect_close(grad(loss)(x), grad(in_groups)(x), Tolerance{0, 1e-5});
  }
}

}  // namespace reel::testing
