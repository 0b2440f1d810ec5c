// The allocator, and which tensors share or reuse memory.
#include <catch2/catch_test_macros.hpp>

#include "reel/core/tensor_memory.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

// A power of two, so that the allocator does not round it up.
constexpr size_t block = 1 << 16;

Tensor blocks(int64_t count) { return ones({count * static_cast<int64_t>(block)}, DType::u8); }

// A GPU keeps the numbers that were sent to it, so the one that these tests use is sent first.
size_t in_use() {
  static const Tensor sent = ones({0}, DType::u8);
  return memory::stats().bytes_in_use;
}

int64_t allocations_in(const std::function<void()>& action) {
  const int64_t before = memory::stats().allocations;
  action();
  return memory::stats().allocations - before;
}

// Sets one of the allocator's bounds for a scope.
class Bound {
 public:
  Bound(size_t (*set)(size_t, Device), size_t bytes) : set_(set), previous_(set(bytes, default_device())) {}
  Bound(const Bound&) = delete;
  Bound& operator=(const Bound&) = delete;
  ~Bound() { set_(previous_, default_device()); }

 private:
  size_t (*set_)(size_t, Device);
  size_t previous_;
};

}  // namespace

TEST_CASE("the statistics follow the tensors that are alive") {
  in_use();
  memory::reset_peak();
  const memory::Stats before = memory::stats();
  CHECK(before.peak_bytes_in_use == before.bytes_in_use);
  {
    const Tensor a = blocks(1);
    const Tensor b = blocks(2);
    CHECK(in_use() == before.bytes_in_use + 3 * block);
    CHECK(memory::stats().allocations == before.allocations + 2);
  }
  CHECK(in_use() == before.bytes_in_use);
  CHECK(memory::stats().peak_bytes_in_use == before.bytes_in_use + 3 * block);
  memory::reset_peak();
  CHECK(memory::stats().peak_bytes_in_use == before.bytes_in_use);
}

TEST_CASE("a tensor of at most 128 bytes needs no buffer", "[cpu]") {
  CHECK(allocations_in([] { exp(ones({32}) + 1); }) == 0);
  CHECK(allocations_in([] { ones({33}); }) == 1);
}

TEST_CASE("views share their source's memory, and keep it alive") {
  const size_t before = in_use();
  Tensor source = arange(1024, DType::f32);
  Tensor view;
  CHECK(allocations_in([&] {
          const Tensor matrix = transpose(reshape(stop_gradient(contiguous(source)), {32, 32}));
          view = broadcast_to(expand_dims(matrix[{Slice(1, 3), -1}], 0), {2, 2});
        }) == 0);
  source = {};
  CHECK(in_use() == before + 4096);
  expect_equal(view, tensor({{993.0, 994.0}, {993.0, 994.0}}));
  view = {};
  CHECK(in_use() == before);
}

TEST_CASE("a temporary gives its buffer to an elementwise result") {
  const Tensor x = full({1024}, 3.0);
  Tensor y;
  CHECK(allocations_in([&] { y = relu(1 - -(x * 2 + x)); }) == 1);
  expect_equal(y, full({1024}, 10.0));
  CHECK(allocations_in([&] { y = std::move(y) / 2; }) == 0);
  expect_equal(y, full({1024}, 5.0));
  expect_equal(x, full({1024}, 3.0));
}

TEST_CASE("a buffer that anything else can reach is never overwritten") {
  const Tensor expected = reshape(arange(1024, DType::f32), {32, 32});
  Tensor x = expected * 1;
  SECTION("another handle") {
    CHECK(allocations_in([&] { Tensor(x) + 1; }) == 1);
    expect_equal(x, expected);
  }
  SECTION("the source of a temporary view") {
    CHECK(allocations_in([&] { reshape(x, {-1}) + 1; }) == 1);
    expect_equal(x, expected);
  }
  SECTION("a view of the temporary") {
    const Tensor row = x[1];
    CHECK(allocations_in([&] { std::move(x) + 1; }) == 1);
    expect_equal(row, expected[1]);
  }
  SECTION("the op's other input") {
    const Tensor transposed = transpose(x);
    expect_equal(std::move(x) + transposed, expected + transpose(expected));
  }
  SECTION("a Variable") {
    const Variable v(std::exchange(x, {}));
    CHECK(allocations_in([&] { v.value() + 1; }) == 1);
    expect_equal(v, expected);
  }
}

TEST_CASE("a temporary that is broadcast, or of another dtype, does not hold the result") {
  const Tensor matrix = reshape(arange(128, DType::f32), {2, 64});
  expect_equal(ones({64}) + matrix, reshape(arange(1, 129, 1, DType::f32), {2, 64}));
  expect_equal(broadcast_to(ones({64}), {2, 64}) + matrix, reshape(arange(1, 129, 1, DType::f32), {2, 64}));
  expect_equal(ones({256}, DType::u8) + ones({256}, DType::f64), full({256}, 2.0, DType::f64));
}

TEST_CASE("an allocation above the limit throws, and the engine goes on working") {
  const size_t before = in_use();
  const Bound bound(memory::set_limit, before + 3 * block);
  Tensor held = blocks(2);
  CHECK_THROWS_AS(blocks(2), OutOfMemory);
  expect_error([&] { held + 1; }, {"out of memory", format_as(default_device()), "u8[131072]"});
  CHECK(in_use() == before + 2 * block);
  CHECK(held[-1].item<int>() == 1);
  held = {};
  CHECK(blocks(3)[-1].item<int>() == 1);
}

TEST_CASE("an allocation larger than the machine's memory throws, and the engine goes on working") {
  CHECK_THROWS_AS(zeros({int64_t{1} << 50}), OutOfMemory);
  CHECK(sum(blocks(1)).item<int64_t>() == block);
}

TEST_CASE("setting a bound returns the one before") {
  const Bound limit(memory::set_limit, 123 << 20);
  const Bound cache_limit(memory::set_cache_limit, 45 << 20);
  CHECK(memory::set_limit(124 << 20) == 123 << 20);
  CHECK(memory::set_cache_limit(46 << 20) == 45 << 20);
}

#ifndef __SANITIZE_ADDRESS__  // Under the sanitizer nothing is cached, so that it sees each use after a free.

TEST_CASE("a freed buffer serves the next request of about its size") {
  in_use();
  memory::release_cache();
  const int64_t before = memory::stats().system_allocations;
  for (int64_t shorter_by = 0; shorter_by < 100; ++shorter_by) {
    ones({static_cast<int64_t>(block) - shorter_by}, DType::u8);
  }
  CHECK(memory::stats().system_allocations == before + 1);
  CHECK(memory::stats().bytes_cached == block);
  memory::release_cache();
  CHECK(memory::stats().bytes_cached == 0);
}

TEST_CASE("a large buffer is rounded up to 2 MiB, serves smaller requests, and makes way for a larger one") {
  const size_t before = in_use();
  memory::release_cache();
  const int64_t misses = memory::stats().system_allocations;
  const auto bytes_for = [&](int64_t mebibytes) {
    const Tensor x = allocate(TensorSpec::row_major("test", {mebibytes << 20}, DType::u8, default_device()));
    return in_use() - before;
  };
  CHECK(bytes_for(67) == 68 << 20);
  CHECK(bytes_for(65) == 68 << 20);
  CHECK(memory::stats().system_allocations == misses + 1);
  CHECK(bytes_for(71) == 72 << 20);
  CHECK(memory::stats().bytes_cached == 72 << 20);
}

TEST_CASE("the cache stays under its bound by dropping its oldest buffers") {
  in_use();
  memory::release_cache();
  const Bound bound(memory::set_cache_limit, 6 * block);
  for (const int64_t count : {2, 1, 4, 8}) blocks(count);
  CHECK(memory::stats().bytes_cached == (1 + 4) * block);
  memory::set_cache_limit(0);
  CHECK(memory::stats().bytes_cached == 0);
}

TEST_CASE("cached buffers make way for an allocation that would pass the limit") {
  memory::release_cache();
  const Bound bound(memory::set_limit, in_use() + 4 * block);
  blocks(2);
  CHECK(memory::stats().bytes_cached == 2 * block);
  const Tensor all_of_it = blocks(4);
  CHECK(memory::stats().bytes_cached == 0);
}

#endif
