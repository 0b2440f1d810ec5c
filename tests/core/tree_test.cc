// Trees of tensors.
#include "reel/core/tree.h"

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "reel/ops/creation.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

template <class Leaf>
struct Line {
  Leaf slope, offset;
  std::string name;
  auto fields() { return std::tie(slope, offset); }
};

Tensor tenfold(const Tensor& leaf) { return tensor(10 * leaf.item<int>()); }

template <class Tree>
std::vector<int> leaf_values(const Tree& tree) {
  std::vector<int> values;
  for (const Tensor& leaf : tree::leaves(tree)) values.push_back(leaf.item<int>());
  return values;
}

}  // namespace

TEST_CASE("a tree's leaves are visited in order, and its other values are carried along") {
  const std::tuple nested{tensor(1), std::vector{tensor(2), tensor(3)}, std::array{Variable(tensor(4))},
                          std::pair{std::string("name"), tensor(5)},
                          std::map<std::string, Tensor>{{"b", tensor(7)}, {"a", tensor(6)}}};
  CHECK(leaf_values(nested) == std::vector{1, 2, 3, 4, 5, 6, 7});

  const auto mapped = tree::map(tenfold, nested);
  CHECK(leaf_values(mapped) == std::vector{10, 20, 30, 40, 50, 60, 70});
  CHECK(std::get<3>(mapped).first == "name");
  CHECK(std::get<4>(mapped).at("b").item<int>() == 70);
  STATIC_CHECK(std::is_same_v<decltype(std::get<2>(mapped)), const std::array<Tensor, 1>&>);
}

TEST_CASE("a struct that names its fields is a tree") {
  const Line<Tensor> line = tree::map(tenfold, Line<Tensor>{tensor(1), tensor(2), "kept"});
  CHECK(leaf_values(line) == std::vector{10, 20});
  CHECK(line.name == "kept");

  const std::tuple<Tensor, Tensor> fields =
      tree::map(tenfold, Line<Variable>{Variable(tensor(3)), Variable(tensor(4)), ""});
  CHECK(leaf_values(fields) == std::vector{30, 40});
}

TEST_CASE("unflatten needs one tensor for each leaf") {
  const std::vector like{tensor(0), tensor(0)};
  CHECK(leaf_values(tree::unflatten(like, {tensor(1), tensor(2)})) == std::vector{1, 2});
  CHECK(tree::unflatten(std::vector<Tensor>{}, {}).empty());
  expect_error([&] { tree::unflatten(like, {tensor(1)}); }, {"unflatten", "leaves"});
}
