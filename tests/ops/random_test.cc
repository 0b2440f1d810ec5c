// Random tensors. The op table compares the stream itself with an independent Philox.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <numbers>

#include "reel/reel.h"
#include "tests/ops/dtypes.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

constexpr int64_t count = 200003;

// The mean of `count` independent values lies within five standard errors of their expectation.
void expect_mean(const Tensor& values, double expectation, double variance,
                 std::source_location caller = std::source_location::current()) {
  const Tolerance five_errors = {.absolute = 5 * std::sqrt(variance / static_cast<double>(values.size()))};
  expect_close(mean(values.astype(DType::f64)), tensor(expectation, DType::f64), five_errors, caller);
}

void expect_share(const Tensor& flags, double probability,
                  std::source_location caller = std::source_location::current()) {
  expect_mean(flags, probability, probability * (1 - probability), caller);
}

// One draw of every kind.
Tensor draw_everything() {
  return concat({random::uniform({count}, DType::f64), random::normal({count}), random::integers({count}, -5, 5),
                 random::bernoulli({count}, 0.5), random::permutation(100), dropout(ones({count}), 0.5)});
}

TEST_CASE("the first block is Random123's known answer") {
  random::seed(0);
  expect_equal((random::uniform({4}) * 0x1p24).astype(DType::i64), tensor({0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db}));
}

TEST_CASE("the state counts blocks, and assigning it goes back") {
  random::seed(UINT64_MAX);
  random::uniform({5});
  random::uniform({0});
  random::uniform({3}, DType::f64);
  const Tensor saved = random::state();
  expect_equal(saved, tensor({-1, 4}));
  const Tensor first = random::normal({9});
  random::state().assign(saved);
  expect_equal(random::normal({9}), first);
}

TEST_CASE("a seed gives the same values again, with any number of threads") {
  random::seed(1);
  const Tensor first = draw_everything();
  CHECK(any(draw_everything() != first).item<bool>());
  const int threads_before = thread_count();
  for (const int threads : {1, 3}) {
    set_thread_count(threads);
    random::seed(1);
    expect_equal(draw_everything(), first);
  }
  set_thread_count(threads_before);
}

TEST_CASE("uniform values fill their range evenly, and never reach its end") {
  random::seed(2);
  for (const DType dtype : floating_dtypes) {
    CAPTURE(dtype);
    const Tensor unit = random::uniform({count}, dtype);
    CHECK(unit.dtype() == dtype);
    CHECK(min(unit).item<double>() >= 0);
    CHECK(max(unit).item<double>() < 1);
    expect_share(unit < 0.25, 0.25);
    const Tensor x = random::uniform({count}, -3, 5, dtype);
    CHECK(min(x).item<double>() >= -3);
    CHECK(max(x).item<double>() < 5);
    expect_share(x < 1, 0.5);
  }
  expect_mean(random::uniform({count}, -3, 5), 1, 64.0 / 12);
  CHECK(max(random::uniform({count}, 0x1p24, 0x1p24 + 4)).item<double>() < 0x1p24 + 4);
}

TEST_CASE("normal values have the normal distribution's moments and tails, and are uncorrelated") {
  random::seed(3);
  for (const DType dtype : floating_dtypes) {
    CAPTURE(dtype);
    const Tensor drawn = random::normal({count}, dtype);
    CHECK(drawn.dtype() == dtype);
    const Tensor x = drawn.astype(DType::f64);
    expect_mean(x, 0, 1);
    expect_mean(square(x), 1, 2);
    expect_mean(pow(x, 4), 3, 96);
    expect_share(abs(x) > 3, std::erfc(3 / std::numbers::sqrt2));
    expect_mean(x[Slice(1, {})] * x[Slice({}, -1)], 0, 1);
  }
  const Tensor x = random::normal({count}, 10, 2);
  expect_mean(x, 10, 4);
  expect_mean(square(x - 10), 4, 32);
}

TEST_CASE("integers are equally likely within their range") {
  random::seed(4);
  const Tensor x = random::integers({count}, -2, 3, DType::i8);
  expect_equal(stack({min(x), max(x)}), tensor({-2, 2}, DType::i8));
  for (int value = -2; value < 3; ++value) expect_share(x == value, 0.2);
  const Tensor wide = random::integers({count}, INT64_MAX - (int64_t{1} << 40), INT64_MAX);
  expect_share(wide % 2 == 0, 0.5);
  expect_share(wide >= INT64_MAX - (int64_t{1} << 38), 0.25);
  expect_equal(random::integers({3}, 255, 256, DType::u8), full({3}, 255, DType::u8));
}

TEST_CASE("bernoulli values are true with their probability") {
  random::seed(5);
  for (const double probability : {0.0, 0.001, 0.3, 1.0}) {
    expect_share(random::bernoulli({count}, probability), probability);
  }
  CHECK(random::bernoulli({}, 0.5).dtype() == DType::boolean);
}

// Under seed 0, the first f32 value of each of these blocks is the smallest, 0, and the largest, 1 - 2^-24.
constexpr int64_t block_of_smallest = 14883995, block_of_largest = 38471471;

void go_to(int64_t block) { random::state().assign(tensor({int64_t{0}, block})); }

TEST_CASE("the extreme f32 values do not decide a rare event") {
  go_to(block_of_smallest);
  expect_equal(random::uniform({}), tensor(0.0));
  go_to(block_of_smallest);
  expect_equal(random::bernoulli({}, 1e-12), tensor(false));
  go_to(block_of_smallest);
  expect_equal(dropout(tensor(1.0), 1e-12), tensor(1.0));

  // The first f64 value of this block is 1 - 5.4e-09, though f32 rounds all that is above 1 - 3e-8 to 1.
  go_to(80860892);
  expect_equal(random::bernoulli({}, 1 - 2.5e-8), tensor(false));
  go_to(80860892);
  expect_equal(random::bernoulli({}, 1 - 1e-12), tensor(true));
}

TEST_CASE("f32 normal values go on beyond the extreme uniform ones") {
  // Box and Muller's transform in f64, with the last 16 bits of the second value after the 24 of the first.
  go_to(block_of_smallest);
  expect_close(random::normal({}), tensor(-0.00014937611), Tolerance{1e-5});
  go_to(block_of_largest);
  expect_close(random::normal({}), tensor(1.3986053), Tolerance{1e-5});
}

TEST_CASE("ordinary draws are the plain functions of the f32 values") {
  random::seed(8);
  const Tensor u = random::uniform({1000}), v = random::uniform({1000});
  for (const double probability : {0.001, 0.5, 0.999}) {
    random::seed(8);
    expect_equal(random::bernoulli({1000}, probability), u < probability);
  }
  random::seed(8);
  expect_equal(random::normal({1000}), sqrt(-2 * log(1 - u)) * cos(2 * std::numbers::pi * v));
}

TEST_CASE("narrow uniform values are small as rarely as they should be") {
  random::seed(9);
  for (const DType dtype : {DType::f16, DType::bf16}) {
    CAPTURE(dtype);
    expect_share(random::uniform({count}, dtype) < 0x1p-14, 0x1p-14);
    expect_share(random::uniform({count}, 0, 4, dtype) < 0x1p-12, 0x1p-14);
  }
}

TEST_CASE("a permutation holds each number once, and each order is equally likely") {
  random::seed(6);
  for (const int64_t size : {0, 1, 1000}) {
    std::vector<int64_t> order = random::permutation(size).to_vector<int64_t>();
    std::ranges::sort(order);
    expect_equal(from_vector(order), arange(size));
  }
  std::vector<Tensor> orders(3000);
  for (Tensor& order : orders) order = random::permutation(3);
  const Tensor codes = matmul(stack(orders), tensor({100, 10, 1}));
  for (const int code : {12, 21, 102, 120, 201, 210}) expect_share(codes == code, 1.0 / 6);
}

TEST_CASE("a traced permutation is drawn anew in each call, from the same stream") {
  random::seed(6);
  const std::vector<Tensor> expected{random::permutation(50), random::permutation(50)};
  random::seed(6);
  const auto shuffle = trace([] { return random::permutation(50); });
  for (const Tensor& order : expected) expect_equal(shuffle(), order);
}

TEST_CASE("dropout zeroes its share, scales the rest, and treats the gradient alike") {
  random::seed(7);
  for (const DType dtype : floating_dtypes) {
    CAPTURE(dtype);
    const Tensor x = random::uniform({count}, 1, 2, dtype);
    GradientTape tape;
    tape.watch(x);
    const Tensor y = dropout(x, 0.75);
    const Tensor factors = tape.gradient(y, x);
    expect_share(y == 0, 0.75);
    expect_equal(y, where(y == 0, 0, x * 4));
    expect_equal(factors, (y != 0).astype(dtype) * 4);
    expect_equal(dropout(x, 0), x);
    expect_equal(dropout(x, 1), zeros_like(x));
  }
  expect_equal(dropout(zeros({0, 3}), 0.5), zeros({0, 3}));
  expect_equal(dropout(full({99}, NAN), 0.5), full({99}, NAN));
}

}  // namespace
}  // namespace reel::testing
