// How a call's arguments are turned into a key, and kept alive.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdint>
#include <string>

#include "tests/graph/side_by_side.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

TEST_CASE("keys that differ only in a long text, a large number or a repeat are told apart") {
  const auto f = trace([](const List& x, const std::string& text, uint64_t count) {
    return x[0] + x.back() * static_cast<double>(text.back() - 'a') + static_cast<double>(count >> 63);
  });
  List x;
  for (int i = 0; i < 40; ++i) x.push_back(number(i));
  const std::string stem(21, 'a');
  expect_equal(f(x, stem + "b", uint64_t{1}), number(39));
  expect_equal(f(x, stem + "c", uint64_t{1}), number(78));
  CHECK(f.retrace_reason() == "argument 1 changed from \"" + stem + "b\" to \"" + stem + "c\"");
  expect_equal(f(x, stem + "c", UINT64_MAX), number(79));
  CHECK(f.retrace_reason() == "argument 2 changed from 1 to 18446744073709551615");
  x.back() = x[3];
  expect_equal(f(x, stem + "c", UINT64_MAX), number(7));
  CHECK(f.retrace_reason() == "argument 0 changed from f64[] to the same tensor as tensor 3 of the call");
  CHECK(f.trace_count() == 4);
}

TEST_CASE("a function may destroy the handle that its argument was passed by") {
  List pending;
  const Program f = traced([&](const List& x) {
    List result{x[0] * 2};
    pending = {};
    return result;
  });
  for (const double value : {1, 2, 3, 4}) {
    pending = {number(value)};
    expect_equal(f(pending)[0], number(2 * value));
  }
}

TEST_CASE("passing a tensor that the function also captures causes no extra rechecks") {
  const Tensor c = number(3);
  int runs = 0;
  const auto f = trace([&](const Tensor& x) { return ++runs, x * c; });
  for (int call = 0; call < 15; ++call) expect_equal(f(c), number(9));
  CHECK(runs == 4);  // Calls 1, 2, 4 and 8.
}

}  // namespace
}  // namespace reel::testing
