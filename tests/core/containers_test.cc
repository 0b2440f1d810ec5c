// InlineVector and Shape.
#include <catch2/catch_test_macros.hpp>
#include <memory>

#include "reel/core/inline_vector.h"
#include "reel/core/shape.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

using Numbers = InlineVector<int, 2>;
using Owners = InlineVector<std::shared_ptr<int>, 2>;

}  // namespace

TEST_CASE("an InlineVector keeps its elements in order as it outgrows its buffer") {
  Numbers numbers{1, 2};
  numbers.emplace_back(numbers[0]);  // The argument is an element that growing moves.
  numbers.insert(numbers.begin() + 1, 9);
  CHECK(numbers == Numbers{1, 9, 2, 1});
  numbers.erase(numbers.begin());
  numbers.pop_back();
  CHECK(numbers == Numbers{9, 2});
  numbers.resize(5, 7);
  CHECK(numbers == Numbers{9, 2, 7, 7, 7});
  CHECK(numbers != Numbers{9, 2, 7, 7, 8});
  CHECK(numbers != Numbers{9, 2, 7, 7});
  numbers.clear();
  CHECK(numbers.empty());
}

TEST_CASE("an InlineVector fills itself with one of its own elements") {
  Numbers numbers{4, 5, 6};
  numbers.resize(6, numbers[0]);
  CHECK(numbers == Numbers{4, 5, 6, 4, 4, 4});
}

TEST_CASE("copying and moving an InlineVector leaves each element with one owner, inline or on the heap") {
  const auto element = std::make_shared<int>(0);
  const auto held = [&] { return static_cast<size_t>(element.use_count() - 1); };
  for (const size_t from : {0, 2, 5}) {
    for (const size_t to : {1, 4}) {
      CAPTURE(from, to);
      Owners source(from, element);
      Owners target(to, element);
      target = source;
      CHECK(target == source);
      CHECK(held() == 2 * from);
      Owners moved = std::move(target);
      CHECK(held() == 2 * from);
      source = std::move(moved);
      CHECK(source.size() == from);
      CHECK(held() == from);
    }
  }
  CHECK(held() == 0);
}

TEST_CASE("a Shape compares by value and counts negative axes from the end") {
  const Shape shape{2, 3, 4};
  CHECK(shape.ndim() == 3);
  CHECK(shape[0] == 2);
  CHECK(shape[-1] == 4);
  CHECK(shape[-3] == 2);
  CHECK(shape == Shape(std::vector<int64_t>{2, 3, 4}));
  CHECK(shape != Shape{2, 3});
  CHECK(Shape{5}.ndim() == 1);
  expect_error([&] { shape[3]; }, {"[2, 3, 4]", "no axis 3"});
  expect_error([&] { shape[-4]; }, {"no axis -4"});
  expect_error([] { Shape{}[0]; }, {"no axis 0"});
}
