// What the op table cannot say of attention.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using List = std::vector<Tensor>;

// The output, and the gradients of its sum of squares.
List attend(const List& inputs, const AttentionOptions& options) {
  GradientTape tape;
  tape.watch(inputs);
  const Tensor y = scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], options);
  List results = tape.gradient(square(y), inputs);
  results.insert(results.begin(), y);
  return results;
}

List random_inputs(const Shape& shape, DType dtype = DType::f32) {
  random::seed(5);
  return {random::normal(shape, dtype), random::normal(shape, dtype), random::normal(shape, dtype)};
}

TEST_CASE("a query that sees no key gives zeros, and the gradients of a run without it") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const List inputs = random_inputs({4, 8}, dtype);
  const Tensor sees = expand_dims(arange(4) > 0, 1);
  const List with = attend(inputs, {.mask = GENERATE(false, true) ? sees : where(sees, 0.0, -INFINITY)});
  const List without = attend({inputs[0][Slice(1, {})], inputs[1], inputs[2]}, {});
  for (size_t i = 0; i < 4; ++i) {
    expect_close(with[i], i < 2 ? concat({zeros({1, 8}, dtype), without[i]}) : without[i], Tolerance{1e-5, 1e-5});
  }
}

TEST_CASE("a mask and causality both apply") {
  const List inputs = random_inputs({2, 130, 8});
  const Tensor mask = random::bernoulli({130}, 0.7);
  const List both = attend(inputs, {.mask = mask, .causal = true});
  const List merged = attend(inputs, {.mask = logical_and(mask, expand_dims(arange(130), 1) >= arange(130))});
  for (size_t i = 0; i < 4; ++i) expect_close(both[i], merged[i], Tolerance{1e-5, 1e-5});
}

// With the identity for the values, the output is the weights. That shows which weights a seed drops.
TEST_CASE("dropout in attention drops single weights, and the gradients follow the same ones") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const AttentionOptions options{.causal = GENERATE(false, true), .dropout = 0.3, .window = GENERATE(1000, 45)};
  const int64_t n = 301;
  const List inputs{random::normal({2, 4, n, 8}, dtype), random::normal({2, 2, n, 8}, dtype),
                    random::normal({2, 2, n, 5}, dtype)};
  const Tensor identity = broadcast_to(eye(n, dtype), {2, 2, n, n});
  const auto weights_of = [&](const List& x, double dropout) {
    random::seed(3);
    return scaled_dot_product_attention(x[0], x[1], identity,
                                        {.causal = options.causal, .dropout = dropout, .window = options.window});
  };
  const Tensor kept = weights_of(inputs, 0.3) > 0, seen = weights_of(inputs, 0) > 0;
  CHECK(std::abs((sum(kept) / sum(seen)).item<double>() - 0.7) < 0.005);
  CHECK(any(kept[0] != kept[1]).item<bool>());

  GradientTape tape;
  tape.watch(inputs);
  const Tensor y = matmul(where(kept, weights_of(inputs, 0) / 0.7, 0), repeat(inputs[2], 2, 1));
  const List gradients = tape.gradient(square(y), inputs);
  random::seed(3);
  const List found = attend(inputs, options);
  const Tolerance tolerance = dtype == DType::f32 ? Tolerance{1e-4, 1e-4} : Tolerance{1e-11, 1e-11};
  for (size_t i = 0; i < 4; ++i) expect_close(found[i], i == 0 ? y : gradients[i - 1], tolerance);

  // Forward mode goes through the decomposition, which has to drop the same weights.
  random::seed(3);
  const auto of_values = [&](const Tensor& v) {
    return scaled_dot_product_attention(inputs[0], inputs[1], v, options);
  };
  const auto [output, tangent] = jvp(of_values, inputs[2], inputs[2]);
  expect_close(tangent, output, tolerance);
}

TEST_CASE("attention holds no scores, with dropout, in a window, or in f64", "[cpu]") {
  const List inputs = random_inputs({1, 2048, 8}, GENERATE(DType::f32, DType::f64));
  const AttentionOptions options =
      GENERATE(AttentionOptions{}, AttentionOptions{.dropout = 0.1}, AttentionOptions{.window = 9});
  const int threads = thread_count();
  set_thread_count(1);
  const size_t before = memory::stats().bytes_in_use;
  memory::reset_peak();
  attend(inputs, options);
  set_thread_count(threads);
  CHECK(memory::stats().peak_bytes_in_use - before < size_t{2048} * 2048 * 2);
}

TEST_CASE("keys after a sequence's length have no effect, even if they are NaN") {
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  const List inputs = random_inputs({3, 9, 4}, dtype);
  const Tensor lengths = tensor({9, 4, 0}), exists = expand_dims(arange(9) < expand_dims(lengths, 1), 2);
  const List found =
      attend({inputs[0], where(exists, inputs[1], NAN), where(exists, inputs[2], NAN)}, {.key_lengths = lengths});
  const List expected = attend(inputs, {.mask = matrix_transpose(exists)});
  for (size_t i = 0; i < 4; ++i) expect_close(found[i], expected[i], Tolerance{0.01, 1e-5});
}

TEST_CASE("attention refuses a bad window, bad lengths and heads that do not divide") {
  const Tensor x = zeros({2, 4, 3, 8});
  expect_error([&] { scaled_dot_product_attention(x, x, x, {.window = 0}); }, {"window is 0"});
  expect_error([&] { scaled_dot_product_attention(x, x, x, {.key_lengths = tensor(4)}); }, {"length is 4", "3 keys"});
  expect_error([&] { scaled_dot_product_attention(x, x, x, {.key_lengths = tensor({1, 1, 1})}); }, {"1 or 2 integers"});
  expect_error([&] { scaled_dot_product_attention(x, zeros({2, 3, 3, 8}), zeros({2, 3, 3, 8})); }, {"f32[2, 3, 3, 8]"});
  expect_error([&] { rotary_embedding(zeros({3, 5}), arange(3)); }, {"even"});
  expect_error([&] { rotary_embedding(x, arange(4)); }, {"positions", "broadcast"});
}

TEST_CASE("a graph refuses bad lengths too") {
  const Tensor x = zeros({2, 4, 3, 8});
  const auto traced =
      trace([&](const Tensor& lengths) { return scaled_dot_product_attention(x, x, x, {.key_lengths = lengths}); });
  expect_equal(traced(tensor({3, 0})), x);
  for (const int bad : {4, -1}) expect_error([&] { traced(tensor({bad, 2})); }, {"out of range"});
}

TEST_CASE("a matrix of rotary positions has a row for each sequence, and not for each head") {
  const Tensor x = random::normal({3, 3, 2, 8}), positions = tensor({{8, 9}, {2, 3}, {5, 6}});
  for (int64_t i = 0; i < 3; ++i) expect_close(rotary_embedding(x, positions)[i], rotary_embedding(x[i], positions[i]));
}

TEST_CASE("a row under a huge finite mask has equal weights, forwards and backwards") {
  const List results = attend({ones({1, 1}), tensor({{1.0}, {2.0}}), tensor({{2.0}, {4.0}})}, {.mask = tensor(-1e30)});
  expect_close(results[0], tensor({{3.0}}));
  expect_close(results[3], tensor({{3.0}, {3.0}}));
}

TEST_CASE("a finite mask stays finite in a narrower float") {
  const Autocast autocast(GENERATE(DType::f16, DType::bf16));
  const Tensor mask = tensor({{-3.4e38}, {-INFINITY}});
  const Tensor y = scaled_dot_product_attention(zeros({2, 1}), ones({2, 1}), tensor({{2.0}, {4.0}}), {.mask = mask});
  expect_equal(y.astype(DType::f32), tensor({{3.0}, {0.0}}));
}

TEST_CASE("attention and its gradients take memory linear in the length", "[cpu]") {
  const int threads = thread_count();
  set_thread_count(2);  // Each has a block of scores.
  const auto peak_for = [](int64_t length) {
    const List inputs = random_inputs({1, 2, length, 8});
    const size_t before = memory::stats().bytes_in_use;
    memory::reset_peak();
    attend(inputs, {.mask = arange(length) % 3 != 1, .causal = true});
    return memory::stats().peak_bytes_in_use - before;
  };
  const size_t shorter = peak_for(512), longer = peak_for(2048);
  set_thread_count(threads);
  CHECK(longer <= 5 * shorter);
  CHECK(longer < size_t{2048} * 2048 * sizeof(float) / 2);
}

TEST_CASE("attention's dropout drops weights, and keeps their expectation") {
  random::seed(1);
  const Tensor kept = scaled_dot_product_attention(ones({4000, 1}), ones({1, 1}), ones({1, 1}), {.dropout = 0.5});
  expect_equal(all(logical_or(kept == 0, kept == 2)), tensor(true));
  CHECK(std::abs(mean(kept).item<double>() - 1) < 4 / std::sqrt(4000));
}

TEST_CASE("errors of attention") {
  const Tensor x = ones({3, 4});
  const auto refused = [](const List& in, const AttentionOptions& options, std::string_view reason) {
    expect_error([&] { scaled_dot_product_attention(in[0], in[1], in[2], options); }, {reason});
  };
  refused({x, ones({3, 5}), x}, {}, "the key f32[3, 5]");
  refused({x, x, ones({2, 4})}, {}, "the value f32[2, 4]");
  refused({ones({2, 3, 4}), ones({5, 3, 4}), x}, {}, "must be [..., L, E]");
  refused({x[0], x, x}, {}, "f32[4] is not [..., positions, features]");
  refused({x, x.astype(DType::f64), x}, {}, "astype");
  refused({x, x, x}, {.mask = ones({3, 4})}, "broadcast to [3, 3]");
  refused({x, x, x}, {.mask = ones({3, 3}, DType::i64)}, "bool or floating-point");
  refused({x, x, x}, {.scale = NAN}, "scale");
  refused({x, x, x}, {.dropout = 2}, "probability");
}

}  // namespace
}  // namespace reel::testing
