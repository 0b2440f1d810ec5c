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
