// A loader that takes over the position of one with other options.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "reel/data/loader.h"
#include "reel/ops/creation.h"
#include "reel/state.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using Loader = data::Loader<1>;
using Rows = std::vector<int64_t>;

Loader numbers(const data::LoaderOptions& options, int64_t count = 100) { return Loader({arange(count)}, options); }

Loader after(int batches, const Loader& loader) {
  for (int i = 0; i < batches; ++i) loader.next();
  return loader;
}

Loader resumed(const Loader& saved, const data::LoaderOptions& options, int64_t count = 100) {
  const Loader loader = numbers(options, count);
  restore(loader.state(), values_of(saved.state()));
  return loader;
}

struct Rest {
  explicit Rest(const Loader& loader) {
    for (auto [batch] : loader) {
      for (const int64_t row : batch.to_vector<int64_t>()) rows.push_back(row);
      sizes.push_back(batch.size());
    }
  }
  Rows rows, sizes;
};

TEST_CASE("with another batch size, an epoch goes on at the same example") {
  const bool shuffle = GENERATE(false, true);
  const int64_t workers = GENERATE(0, 2);
  const data::LoaderOptions tens{.batch_size = 10, .shuffle = shuffle, .seed = 1};
  const Rows order = Rest(numbers(tens)).rows;
  const Loader saved = after(3, numbers(tens));

  const Loader twenties = resumed(saved, {.batch_size = 20, .shuffle = shuffle, .workers = workers});
  CHECK(twenties.batch() == 1);
  const Rest rest(twenties);
  CHECK(rest.rows == Rows(order.begin() + 30, order.end()));
  CHECK(rest.sizes == Rows{20, 20, 20, 10});
  CHECK(Rest(twenties).sizes == Rows(5, 20));

  const data::LoaderOptions whole_forties{.batch_size = 40, .shuffle = shuffle, .drop_last = true, .workers = workers};
  CHECK(Rest(resumed(saved, whole_forties)).rows == Rows(order.begin() + 30, order.begin() + 70));
  const Loader once = after(1, resumed(saved, {.batch_size = 25, .shuffle = shuffle}));
  CHECK(Rest(resumed(once, {.batch_size = 7, .shuffle = shuffle})).rows == Rows(order.begin() + 55, order.end()));
  const Loader second_half = resumed(saved, {.batch_size = 20, .shuffle = shuffle, .seed = 5, .shard = {1, 2}});
  CHECK(second_half.next()[0].to_vector<int64_t>() == Rows(order.begin() + 40, order.begin() + 50));
}

TEST_CASE("within an epoch, a loader whose order has changed refuses to go on") {
  const Loader saved = after(3, numbers({.batch_size = 10}));
  expect_error([&] { resumed(saved, {.batch_size = 10}, 101).next(); }, {"100 examples, not 101", "seek"});
  const Loader unshuffled = resumed(saved, {.batch_size = 10, .shuffle = false});
  expect_error([&] { unshuffled.next(); }, {"shuffle = true"});
  unshuffled.seek(unshuffled.epoch() + 1);
  expect_equal(unshuffled.next()[0], arange(10));

  data::LoaderOptions options{.batch_size = 10, .group_by_length = arange(100).to_vector<int64_t>()};
  expect_error([&] { resumed(saved, options).next(); }, {"group_by_length"});
  const Loader grouped = after(3, numbers(options));
  const Loader same = resumed(grouped, options);
  SECTION("batch size") { options.batch_size = 20; }
  SECTION("buckets") { options.buckets = {50, 100}; }
  SECTION("lengths") { std::ranges::reverse(options.group_by_length); }
  expect_error([&] { resumed(grouped, options).next(); }, {"other groups"});
  CHECK(Rest(same).rows == Rest(grouped).rows);
}

TEST_CASE("between epochs, every option may change") {
  const Loader saved = after(10, numbers({.batch_size = 10}));
  const data::LoaderOptions other{.batch_size = 7, .shuffle = false};
  const Loader at_the_end = resumed(saved, other, 150);
  CHECK(Rest(at_the_end).rows.empty());
  CHECK(at_the_end.epoch() == 1);
  saved.seek(1);
  CHECK(Rest(resumed(saved, other, 150)).rows == arange(150).to_vector<int64_t>());
}

TEST_CASE("a position without a layout counts in the loader's own batches, and a damaged layout is an error") {
  const Loader loader =
      resumed(after(3, numbers({.batch_size = 7, .shuffle = false})), {.batch_size = 10, .shuffle = false});
  restore(loader.state(), {{"seed", tensor(0)}, {"epoch", tensor(2)}, {"batch", tensor(3)}});
  expect_equal(loader.next()[0], arange(30, 40));
  restore(loader.state(), {{"epoch_layout", tensor({100, -1, 0, 0, 0, 0})}}, {.strict = false});
  expect_error([&] { loader.next(); }, {"damaged"});
}

}  // namespace
}  // namespace reel::testing
