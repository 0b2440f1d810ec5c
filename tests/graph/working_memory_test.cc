// Graphs that are not running share their working memory.
#include <reel/reel.h>

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <random>
#include <thread>

#include "reel/core/backend.h"
#include "reel/graph/working_memory.h"
#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using graph::WorkingMemory;

constexpr size_t mib = 1 << 20;

// Its intermediate values are large, and its result is small.
const Program bulky = [](const List& x) {
  const Tensor products = matmul(x[0], transpose(x[0]));
  return List{sum(matmul(softmax(products, -1), x[0]))};
};

size_t in_use() { return memory::stats().bytes_in_use; }
size_t held() { return in_use() + memory::stats().bytes_cached; }
CachingAllocator& allocator() { return backend_for(default_device()).allocator(); }

class Limit {
 public:
  explicit Limit(size_t bytes) : previous_(memory::set_limit(bytes)) {}
  Limit(const Limit&) = delete;
  Limit& operator=(const Limit&) = delete;
  ~Limit() { memory::set_limit(previous_); }

 private:
  size_t previous_;
};

struct Peaks {
  size_t in_use, with_cache;
};

// What fine-tuning a small transformer on these lengths adds to the memory, over two epochs.
Peaks peaks_of_training(const std::vector<int64_t>& lengths) {
  const nn::TransformerEncoderLayer layer(16, 2, {.dim_feedforward = 256, .batch_first = true});
  optim::AdamW optimizer(layer.parameters());
  const auto step = trace([&](const Tensor& x) { return optimizer.minimize([&] { return mean(square(layer(x))); }); });
  const Tensor data = random::normal({8192});
  memory::release_cache();
  memory::reset_peak();
  const size_t before = in_use();
  size_t most = 0;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const int64_t length : lengths) {
      step(reshape(data[Slice(0, 4 * length * 16)], {4, length, 16}));
      most = std::max(most, held());
    }
  }
  return {memory::stats().peak_bytes_in_use - before, most - before};
}

TEST_CASE("training on many lengths takes the memory of the longest", "[cpu]") {
  std::vector<int64_t> lengths;
  for (int64_t length = 26; length <= 103; length += 7) lengths.push_back(length);
  const int order = GENERATE(0, 1, 2);
  CAPTURE(order);
  if (order == 1) std::ranges::reverse(lengths);
  if (order == 2) std::ranges::shuffle(lengths, std::mt19937(order));
  const Peaks alone = peaks_of_training({103}), all = peaks_of_training(lengths);
  CHECK(alone.in_use > mib);
  CHECK(all.in_use <= alone.in_use * 11 / 10);
  CHECK(all.with_cache <= alone.with_cache * 11 / 10);
}

TEST_CASE("many shapes of several functions run under a limit that fits the largest") {
  const Tensor x = noise({400, 4});
  List expected;
  for (int64_t rows = 210; rows <= 400; rows += 10) expected.push_back(bulky({x[Slice(0, rows)]})[0]);
  const std::array functions{traced(bulky), traced(bulky)};
  memory::release_cache();
  const size_t before = in_use();
  functions[0]({x});
  const Limit limit(in_use() + (in_use() - before) / 10);
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (int64_t i = 0; i < 20; ++i) expect_close(functions[i % 2]({x[Slice(0, 210 + 10 * i)]})[0], expected[i]);
  }
}

TEST_CASE("release_cache frees working memory, and so does an allocation that needs it", "[cpu]") {
  const Tensor x = noise({512, 4}), expected = bulky({x})[0];
  const Program f = traced(bulky);
  memory::release_cache();
  const size_t before = held();
  expect_close(f({x})[0], expected);
  CHECK(held() >= before + 2 * mib);
  memory::release_cache();
  CHECK(held() == before);

  expect_close(f({x})[0], expected);
  const Limit limit(in_use());
  Tensor large = ones({2 * mib}, DType::u8);
  CHECK_THROWS_AS(f({x}), OutOfMemory);
  large = {};
  expect_close(f({x})[0], expected);
}

TEST_CASE("a block serves one run at a time, and a graph gets its last block again") {
  memory::release_cache();
  const size_t before = in_use();
  {
    WorkingMemory outer(allocator(), 2 * mib), inner(allocator(), mib);
    const void* const first = outer.borrow().data();
    CHECK(inner.borrow().data() == first);
    const void* second = nullptr;
    {
      const Storage running = outer.borrow();
      second = inner.borrow().data();
      CHECK(second != first);
      memory::release_cache();
      CHECK(in_use() == before + 2 * mib);
      second = inner.borrow().data();
    }
    CHECK(inner.borrow().data() == second);
    CHECK(outer.borrow().data() == first);
  }
  CHECK(in_use() == before);
}

TEST_CASE("a small graph leaves a large block to the graph that needs it") {
  memory::release_cache();
  const size_t before = in_use();
  WorkingMemory large(allocator(), 8 * mib), small(allocator(), 1024);
  large.borrow();
  const Storage running = small.borrow();
  large.borrow();
  CHECK(in_use() == before + 8 * mib + 1024);
}

TEST_CASE("threads run graphs of many shapes while another releases their memory") {
  const Tensor x = noise({64, 4});
  const auto rows = [&](int thread, int call) { return List{x[Slice(0, 20 + (thread * 7 + call * 5) % 12 * 4)]}; };
  const Program f = traced(bulky);
  std::vector<List> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int call = 0; call < 60; ++call) {
          results[thread].push_back(f(rows(thread, call))[0]);
          if (thread == 0) memory::release_cache();
        }
      });
    }
  }
  for (int thread = 0; thread < 4; ++thread) {
    for (int call = 0; call < 60; ++call) expect_close(results[thread][call], bulky(rows(thread, call))[0]);
  }
}

}  // namespace
}  // namespace reel::testing
