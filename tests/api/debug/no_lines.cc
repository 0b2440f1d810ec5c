// The NaN guard in a program that was compiled without debug information.
#include <catch2/catch_test_macros.hpp>

#include "reel/reel.h"

namespace reel::testing {
namespace {

TEST_CASE("without debug information the guard names no line, not even one of the C library") {
  const debug::NanGuard guard;
  try {
    sqrt(tensor(-1.0));
    FAIL("nothing was thrown");
  } catch (const debug::NonFinite& error) {
    CHECK(error.source().file.empty());
    CHECK(error.source().line == 0);
  }
}

}  // namespace
}  // namespace reel::testing
