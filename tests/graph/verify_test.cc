// The option that compares every call of a traced function with eager code.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>

#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("verify finds a captured C++ value that has changed") {
  double factor = 2, step = 1;
  Tensor offset = number(1);
  const Variable total(number(0));
  const Program f = [&](const List& x) {
    total.assign_add(step);
    return List{x[0], x[0] * factor + offset};
  };
  const Program frozen = trace(f, {.recheck = false}), verified = trace(f, {.verify = true});
  const List x{numbers({0, 1})};
  expect_equal(frozen(x)[1], numbers({1, 3}));
  expect_equal(verified(x)[1], numbers({1, 3}));
  expect_equal(total, number(2));

  SECTION("a number") {
    factor = 5;
    expect_error([&] { verified(x); }, {"verify", "element 1 of result 1", "is 3 in the graph, but 6", "frozen"});
  }
  SECTION("a tensor") {
    offset = number(7);
    expect_error([&] { verified(x); }, {"element 0 of result 1"});
  }
  SECTION("a Variable's new value") {
    step = 4;
    expect_error([&] { verified(x); }, {"Variable 0", "is 3 in the graph, but 6"});
  }
  expect_equal(total, number(2));
  expect_equal(frozen(x)[1], numbers({1, 3}));
  expect_equal(total, number(3));
}

TEST_CASE("verify, recheck and the reason for a new trace tell the largest u64 values apart") {
  const auto u64 = [](uint64_t value) { return from_vector(std::vector{value}, Shape{}); };
  uint64_t captured = UINT64_MAX;
  const Program f = [&](const List& x) { return List{x[0] + u64(captured)}; };
  const Program verified = trace(f, {.verify = true}), rechecked = traced(f);
  const List x{u64(0)};
  CHECK(verified(x)[0].item<uint64_t>() == UINT64_MAX);
  CHECK(rechecked(x)[0].item<uint64_t>() == UINT64_MAX);
  --captured;
  expect_error([&] { verified(x); }, {"is 18446744073709551615 in the graph, but 18446744073709551614"});
  expect_error([&] { rechecked(x); }, {"now takes 18446744073709551614, where it took 18446744073709551615"});

  const auto of_number = trace(u64);
  of_number(uint64_t{1});
  CHECK(of_number(UINT64_MAX).item<uint64_t>() == UINT64_MAX);
  CHECK(of_number.retrace_reason() == "argument 0 changed from 1 to 18446744073709551615");
}

TEST_CASE("verify changes no result, draw or Variable") {
  const Variable w(noise({3}));
  const Program f = [&](const List& x) {
    w.assign_add(dropout(x[0], 0.5));
    return List{w * noise({3})};
  };
  const Program verified = trace(f, {.verify = true});
  expect_alike(verified, f, {noise({3})}, {w});
  expect_alike(gradient_of(verified, {w}), gradient_of(f, {w}), {noise({3})}, {w});
}

}  // namespace
}  // namespace reel::testing
