// The cache against attention over whole sequences, which the table of ops checks against PyTorch.
#include "reel/nn/key_value_cache.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/core/memory.h"
#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/attention.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/indexing.h"
#include "reel/ops/random.h"
#include "reel/ops/slicing.h"
#include "tests/graph/kernel_meter.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

Tensor span(const Tensor& x, int64_t first, int64_t end) { return slice(x, 2, Slice(first, end)); }

// One step of decoding, eager or traced.
struct Step {
  Step(const nn::KeyValueCache& cache, bool traced, const nn::CachedAttentionOptions& options = {})
      : eager([=](const Tensor& q, const Tensor& k, const Tensor& v) {
          cache.append(k, v);
          return cache.attend(q, options);
        }),
        graph(trace(eager)),
        is_traced(traced) {}

  Tensor operator()(const Tensor& q, const Tensor& k, const Tensor& v) const {
    return is_traced ? graph(q, k, v) : eager(q, k, v);
  }

  std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)> eager;
  Traced<decltype(eager)> graph;
  bool is_traced;
};

TEST_CASE("decoding with a cache equals causal attention over the whole sequence") {
  const bool traced = GENERATE(false, true);
  const int masking = GENERATE(0, 1, 2);
  const Tensor q = random::normal({2, 3, 7, 4}), k = random::normal({2, 3, 7, 4}), v = random::normal({2, 3, 7, 5});
  const Tensor bias = random::normal({2, 1, 1, 9}), mask = masking == 0 ? Tensor() : masking == 1 ? bias > -0.5 : bias;
  const Tensor expected = scaled_dot_product_attention(
      q, k, v, {.mask = masking == 0 ? mask : slice(mask, 3, Slice(0, 7)), .causal = true, .scale = 0.3});

  const nn::KeyValueCache cache(2, 3, 9, 4, {.value_features = 5});
  const Step step(cache, traced, {.mask = mask, .scale = 0.3});
  for (int round = 0; round < 2; ++round) {
    for (const auto& [first, end] : {std::pair{0, 2}, {2, 3}, {3, 4}, {4, 6}, {6, 7}}) {
      expect_equal(cache.length(), tensor(first));
      expect_close(step(span(q, first, end), span(k, first, end), span(v, first, end)), span(expected, first, end));
    }
    expect_close(cache.attend(q, {.causal = false}), scaled_dot_product_attention(q, k, v));
    cache.append(full({2, 3, 2, 4}, NAN), full({2, 3, 2, 5}, NAN));  // These must not outlive the reset.
    cache.reset();
  }
  CHECK(step.graph.trace_count() == (traced ? 2 : 0));
}

TEST_CASE("a cache is written in place", "[cpu]") {
  const bool traced = GENERATE(false, true);
  const nn::KeyValueCache cache(2, 2, 512, 64);
  const Step step(cache, traced);
  const Tensor x = ones({2, 2, 1, 64});
  const auto peak_of_steps = [&] {
    const size_t before = memory::stats().bytes_in_use;
    memory::reset_peak();
    for (int i = 0; i < 3; ++i) expect_close(step(x, x, x), x);
    return memory::stats().peak_bytes_in_use - before;
  };
  CHECK(peak_of_steps() < cache.keys.spec().bytes() / 4);

  const Tensor held = cache.keys;  // This forces a copy, which the measure must show.
  CHECK(peak_of_steps() >= cache.keys.spec().bytes());
  expect_equal(span(held, 3, 4), zeros_like(x));
}

TEST_CASE("a full cache refuses more, and keeps what it holds") {
  const bool traced = GENERATE(false, true);
  const nn::KeyValueCache cache(1, 1, 3, 2);
  const Step step(cache, traced);
  const Tensor x = ones({1, 1, 2, 2});
  const bool on_cpu = x.device() == Device::cpu();
  step(x, x, x);
  expect_error([&] { step(x, x * 2, x * 2); }, {on_cpu && !traced ? "capacity of 3" : "index 3 is out of range"});
  expect_equal(span(cache.values, 0, 2), x);
  if (!on_cpu) return;
  expect_equal(span(cache.keys, 2, 3), zeros({1, 1, 1, 2}));
  expect_equal(cache.length(), tensor(2));
}

TEST_CASE("a cache may be narrower than what it is given") {
  const nn::KeyValueCache cache(1, 1, 2, 2, {.dtype = DType::bf16});
  const Tensor x = full({1, 1, 1, 2}, 1 + 0x1p-10);
  expect_equal(Step(cache, false)(x, x, x), ones({1, 1, 1, 2}));
}

TEST_CASE("a cache refuses what does not fit") {
  const nn::KeyValueCache cache(2, 1, 4, 3);
  const Tensor x = ones({2, 1, 1, 3});
  expect_error([&] { cache.append(ones({1, 1, 1, 3}), x); }, {"KeyValueCache", "keys", "[2, 1, positions, 3]"});
  expect_error([&] { cache.append(x, ones({2, 1, 2, 3})); }, {"KeyValueCache", "as many positions"});
  expect_error([&] { cache.attend(ones({2, 1, 5, 3})); }, {"KeyValueCache", "5 queries"});
  expect_error([&] { cache.attend(x, {.mask = ones({2}), .causal = false}); }, {"mask", "[2, 1, 1, 4]"});
  expect_error([] { nn::KeyValueCache(1, 1, -1, 2); }, {"KeyValueCache", "-1"});
  expect_equal(cache.length(), tensor(0));
}

TEST_CASE("sequences of their own lengths decode together as they do alone, with grouped heads and a window") {
  const bool traced = GENERATE(false, true);
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  const std::optional<int64_t> window = GENERATE(std::optional<int64_t>(), 3);
  const Tensor q = random::normal({2, 6, 8, 4}, dtype), k = random::normal({2, 2, 8, 4}, dtype),
               v = random::normal({2, 2, 8, 4}, dtype);
  const Tensor expected = scaled_dot_product_attention(q, k, v, {.causal = true, .window = window});

  // The second prompt has 2 positions, and then padding.
  const nn::KeyValueCache cache(2, 2, 20, 4, {.dtype = dtype, .separate_lengths = true});
  const Step step(cache, traced, {.window = window});
  const auto prompts = [](const Tensor& x) { return at(span(x, 0, 5), {1, Slice(), Slice(2, {})}).set(NAN); };
  step(span(q, 0, 5), prompts(k), prompts(v));
  cache.truncate(tensor({7, 2}));
  expect_equal(cache.length(), tensor({5, 2}));
  for (int64_t i = 0; i < 3; ++i) {
    const auto next = [&](const Tensor& x) { return stack({span(x, 5 + i, 6 + i)[0], span(x, 2 + i, 3 + i)[1]}); };
    expect_close(step(next(q), next(k), next(v)), next(expected));
  }
}

TEST_CASE("truncating refuses lengths that do not fit, and changes nothing then") {
  const nn::KeyValueCache cache(2, 1, 4, 1);
  cache.append(ones({2, 1, 3, 1}), ones({2, 1, 3, 1}));
  expect_error([&] { cache.truncate(-1); }, {"-1"});
  expect_error([&] { cache.truncate(1.5); }, {"integers"});
  expect_error([&] { cache.truncate(tensor({1, 2})); }, {"separate_lengths"});
  expect_equal(cache.length(), tensor(3));
  cache.truncate(1);
  expect_equal(cache.length(), tensor(1));
}

TEST_CASE("a traced step copies and converts no more for a larger capacity", "[cpu]") {
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  const bool separate = GENERATE(false, true);
  const auto new_bytes = [&](int64_t capacity) {
    const nn::KeyValueCache cache(2, 2, capacity, 8, {.dtype = dtype, .separate_lengths = separate});
    const Tensor x = ones({2, 2, 1, 8}, dtype);
    KernelMeter meter;
    const Step step(cache, true);
    return meter.of([&] { step(concat({x, x}, 1), x, x); }).new_bytes;
  };
  CHECK(new_bytes(10000) == new_bytes(1000));
}

}  // namespace
}  // namespace reel::testing
