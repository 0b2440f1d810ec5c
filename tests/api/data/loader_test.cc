// The loader's order, its position, its workers and its padding.
#include "reel/data/loader.h"

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <filesystem>
#include <map>
#include <set>
#include <thread>

#include "reel/core/autocast.h"
#include "reel/device/cpu/threads.h"
#include "reel/graph/trace.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/matmul.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"
#include "reel/state.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

using data::Loader;
using data::Sequence;
using Rows = std::vector<int64_t>;
using Epoch = std::vector<Rows>;

static_assert(Stateful<Loader<1>> && std::input_iterator<Loader<1>::Iterator>);

Epoch rest_of_epoch(const Loader<1>& loader) {
  Epoch epoch;
  for (auto [rows] : loader) epoch.push_back(rows.to_vector<int64_t>());
  return epoch;
}

Tensor own_index(int64_t index) { return tensor(index); }

Tensor noise(int64_t /*index*/) { return random::integers({2}, 0, 1'000'000); }

TEST_CASE("unshuffled batches keep the order, and the last is short, dropped or padded") {
  const auto expect = [](int64_t rows, data::LoaderOptions options, const Epoch& expected) {
    options.shuffle = false;
    for (const int64_t workers : {0, 3}) {
      options.workers = workers;
      for (const Loader<1>& loader : {Loader({arange(rows)}, options), Loader(rows, own_index, options)}) {
        CHECK(loader.size() == std::ssize(expected));
        CHECK(rest_of_epoch(loader) == expected);
        CHECK(loader.epoch() == 1);
      }
    }
  };
  expect(5, {.batch_size = 2}, {{0, 1}, {2, 3}, {4}});
  expect(5, {.batch_size = 2, .drop_last = true}, {{0, 1}, {2, 3}});
  expect(5, {.batch_size = 3, .pad_last = true, .padding_values = {-100}}, {{0, 1, 2}, {3, 4, -100}});
  expect(4, {.batch_size = 2}, {{0, 1}, {2, 3}});
  expect(3, {.batch_size = INT64_MAX}, {{0, 1, 2}});
  expect(3, {.batch_size = 4, .drop_last = true}, {});
  expect(0, {}, {});
}

TEST_CASE("shuffled batches hold each row once, and keep the tensors' rows together") {
  const Tensor labels = arange(50);
  const Tensor features = transpose(stack({labels * 0.5, labels * -1.0}));
  Rows seen, sizes;
  for (auto [x, y] : Loader({features, labels}, {.batch_size = 16, .workers = GENERATE(0, 2)})) {
    expect_equal(x, stack({y * 0.5, y * -1.0}, 1));
    for (const int64_t row : y.to_vector<int64_t>()) seen.push_back(row);
    sizes.push_back(y.size());
  }
  CHECK(sizes == Rows{16, 16, 16, 2});
  CHECK_FALSE(std::ranges::is_sorted(seen));
  std::ranges::sort(seen);
  CHECK(seen == labels.to_vector<int64_t>());
}

TEST_CASE("every order is as likely as any other") {
  const Loader loader({arange(3)}, {.seed = 1});
  std::map<Rows, int> counts;
  while (loader.epoch() < 1200) ++counts[rest_of_epoch(loader)[0]];
  CHECK(counts.size() == 6);
  for (const auto& [order, count] : counts) CHECK(std::abs(count - 200) < 52);  // Four standard deviations.
}

TEST_CASE("the order depends on the seed and the epoch, and the default seed on reel::random") {
  const auto made_after = [](uint64_t seed) {
    random::seed(seed);
    return Loader({arange(50)}, {.batch_size = 16, .drop_last = true});
  };
  const Loader loader = made_after(1), twin = made_after(1), other = made_after(2);
  const Epoch first = rest_of_epoch(loader), second = rest_of_epoch(loader);
  CHECK(first != second);
  CHECK(rest_of_epoch(other) != first);
  twin.seek(1);
  CHECK(rest_of_epoch(twin) == second);
  twin.seek(0);
  CHECK(rest_of_epoch(twin) == first);
}

// From SplitMix64 and Fisher and Yates's shuffle, written again in Python.
TEST_CASE("the order that a checkpoint's seed stands for never changes") {
  const Loader loader({arange(8)}, {.seed = 7});
  loader.seek(2);
  CHECK(rest_of_epoch(loader) == Epoch{{6, 3, 4, 0, 7, 1, 2, 5}});
}

TEST_CASE("an example's random numbers are its own, whatever the workers and the batches") {
  random::seed(5);
  const Tensor stream = random::state(Device::cpu());
  const Loader alone(12, noise, {.batch_size = 12, .shuffle = false, .seed = 3});
  const Rows expected = rest_of_epoch(alone)[0];
  CHECK(std::set(expected.begin(), expected.end()).size() == 24);
  CHECK(rest_of_epoch(alone)[0] != expected);

  const auto example = [](int64_t index, uint64_t seed) {
    return std::array{tensor(index), noise(index), tensor(static_cast<int64_t>(seed))};
  };
  Rows seeds(12);
  for (auto [index, drawn, seed] : Loader(12, example, {.batch_size = 1, .seed = 3, .workers = 3})) {
    const auto i = index.item<int64_t>();
    CHECK(drawn.to_vector<int64_t>() == Rows{expected[2 * i], expected[2 * i + 1]});
    seeds[i] = seed.item<int64_t>();
  }
  expect_equal(random::state(Device::cpu()), stream);
  random::seed(seeds[0]);
  CHECK(noise(0).to_vector<int64_t>() == Rows{expected[0], expected[1]});
}

TEST_CASE("examples are made on the CPU in full precision, and delivered on the loader's device") {
  const Autocast autocast;
  const auto example = [](int64_t) {
    return std::pair{matmul(ones({1, 1}), ones({1, 1})), tensor(default_device() == Device::cpu())};
  };
  const int64_t workers = GENERATE(0, 1);
  const auto [product, on_host] = Loader(1, example, {.workers = workers}).next();
  CHECK(product.dtype() == DType::f32);
  CHECK(product.device() == default_device());
  CHECK(on_host.item<bool>());
  CHECK(Loader({arange(3)}, {.workers = workers, .device = Device::cpu()}).next()[0].device() == Device::cpu());
}

TEST_CASE("a state saved in the loop's body resumes with the next batch") {
  const data::LoaderOptions options{.batch_size = 2, .workers = GENERATE(0, 2)};
  const auto finish = [](const Loader<1>& loader, const std::function<void()>& in_body) {
    Epoch log;
    while (loader.epoch() < 2) {
      for (auto [rows] : loader) {
        log.push_back(rows.to_vector<int64_t>());
        in_body();
      }
      log.emplace_back();  // Where the epoch's evaluation would be.
    }
    return log;
  };
  const Loader whole(5, noise, options);
  std::vector<StateDict> saved;
  const Epoch log = finish(whole, [&] { saved.push_back(values_of(whole.state())); });
  REQUIRE(saved.size() == 6);
  for (size_t i = 0; i < 6; ++i) {
    const Loader resumed(5, noise, options);
    resumed.next();  // What has been prefetched for another seed must not be used.
    restore(resumed.state(), saved[i]);
    CHECK(finish(resumed, [] {}) == Epoch(log.begin() + i + 1 + i / 3, log.end()));
  }
}

TEST_CASE("next goes on through the epochs, and a loop goes on after a break") {
  const Loader loader({arange(5)}, {.batch_size = 2, .shuffle = false, .workers = GENERATE(0, 2)});
  Rows firsts;
  for (int step = 0; step < 4; ++step) firsts.push_back(loader.next()[0].to_vector<int64_t>()[0]);
  CHECK(firsts == Rows{0, 2, 4, 0});
  CHECK(Rows{loader.epoch(), loader.batch()} == Rows{1, 1});
  loader.seek(1, 0);
  for (auto [rows] : loader) {
    expect_equal(rows, arange(2));
    break;
  }
  CHECK(rest_of_epoch(loader) == Epoch{{2, 3}, {4}});
}

TEST_CASE("a worker's exception reaches the caller at its batch, with its type") {
  struct Unreadable {};
  std::atomic<bool> broken = true;
  const auto example = [&](int64_t index) { return index == 5 && broken ? throw Unreadable{} : tensor(index); };
  const Loader loader(8, example, {.batch_size = 2, .shuffle = false, .workers = GENERATE(0, 4)});
  CHECK_THROWS_AS(rest_of_epoch(loader), Unreadable);
  CHECK(loader.batch() == 2);
  CHECK_THROWS_AS(loader.next(), Unreadable);
  broken = false;
  CHECK(rest_of_epoch(loader) == Epoch{{4, 5}, {6, 7}});
}

TEST_CASE("workers run a bounded way ahead, and end with the loop or the loader") {
  struct Lifetime {
    explicit Lifetime(std::atomic<int>& count) : alive(count) { ++alive; }
    ~Lifetime() { --alive; }
    std::atomic<int>& alive;
  };
  std::atomic<int> made = 0, threads = 0;
  const auto example = [&](int64_t index) {
    thread_local const Lifetime lifetime(threads);
    ++made;
    return tensor(index);
  };
  {
    const Loader loader(1'000'000'000'000, example, {.batch_size = 1, .shuffle = false, .workers = 2, .prefetch = 3});
    for ([[maybe_unused]] const auto& batch : loader) {
      while (made < 7) std::this_thread::yield();
      CHECK(threads > 0);
      break;
    }
    CHECK(made == 7);
    CHECK(threads == 0);
    CHECK(loader.batch() == 1);
    loader.next();
    CHECK(threads > 0);
  }
  CHECK(threads == 0);
}

TEST_CASE("a worker's ops start no threads", "[cpu]") {
  const auto thread_ids = [] {
    std::set<std::filesystem::path> ids(std::filesystem::directory_iterator("/proc/self/task"), {});
    return ids;
  };
  const auto example = [&](int64_t) {
    const auto before = thread_ids();
    const Tensor total = sum(matmul(ones({300, 300}), ones({300, 300})) + 1);
    return std::array{total, tensor(std::ranges::includes(before, thread_ids()))};
  };
  const int threads = thread_count();
  set_thread_count(2);
  const auto [total, none_started] = Loader(1, example, {.workers = 1}).next();
  set_thread_count(threads);
  expect_close(total, tensor({300.0 * 300 * 301}));
  CHECK(none_started.item<bool>());
}

TEST_CASE("sequences are padded to a bucket, and come with their lengths") {
  const auto example = [](int64_t i) {
    return std::tuple{Sequence{arange(1, 2 * i + 1)}, tensor(i), Sequence{ones({2 - i, 2}, DType::u8)}};
  };
  const auto [source, source_lengths, label, target, target_lengths] =
      Loader(3, example,
             {.batch_size = 4, .shuffle = false, .pad_last = true, .buckets = {2, 5, 9}, .padding_values = {-1, 7}})
          .next();
  expect_equal(source, tensor({{-1, -1, -1, -1, -1}, {1, 2, -1, -1, -1}, {1, 2, 3, 4, -1}, {-1, -1, -1, -1, -1}}));
  expect_equal(source_lengths, tensor({0, 2, 4, 0}));
  expect_equal(label, tensor({0, 1, 2, 7}));
  expect_equal(target, tensor({{{1, 1}, {1, 1}}, {{1, 1}, {0, 0}}, {{0, 0}, {0, 0}}, {{0, 0}, {0, 0}}}, DType::u8));
  expect_equal(target_lengths, tensor({2, 1, 0, 0}));

  const auto alike = Loader(3, example, {.same_bucket = true}).next();
  CHECK(alike[0].shape() == Shape{3, 4});
  CHECK(alike[3].shape() == Shape{3, 4, 2});
}

TEST_CASE("unsigned tensors are shuffled and padded with their largest values intact") {
  const auto [dtype, largest] =
      GENERATE(table<DType, uint64_t>({{DType::u16, UINT16_MAX}, {DType::u32, UINT32_MAX}, {DType::u64, UINT64_MAX}}));
  const Tensor values = from_vector(std::vector{largest - 1, largest - 1}, {2}).astype(dtype);
  const data::LoaderOptions options{.batch_size = 3, .pad_last = true, .buckets = {3}, .padding_values = {largest}};
  const Tensor rows = Loader({values}, options).next()[0];
  const Tensor sequences = Loader(1, [&](int64_t) { return Sequence{values}; }, options).next()[0];
  for (const Tensor& padded : {rows, sequences[0]}) {
    CHECK(padded.dtype() == dtype);
    CHECK(padded.to_vector<uint64_t>() == std::vector{largest - 1, largest - 1, largest});
  }
}

TEST_CASE("grouping by length needs few traces and little padding, and loses no example") {
  data::LoaderOptions options{.batch_size = 4, .pad_last = true, .seed = 1, .buckets = {8, 16, 32}};
  for (int64_t i = 0; i < 62; ++i) options.group_by_length.push_back(1 + i * 7 % 32);
  const auto example = [&](int64_t i) { return Sequence{full({options.group_by_length[i]}, i + 1)}; };
  const Loader loader(62, example, options);
  const auto first_tokens = trace([](const Tensor& tokens) { return tokens[{ellipsis, 0}]; });
  std::array<std::set<Rows>, 2> batches;
  for (std::set<Rows>& epoch : batches) {
    std::multiset<int64_t> seen;
    Rows widths;
    int mixed = 0;
    for (auto [tokens, lengths] : loader) {
      const Rows rows = first_tokens(tokens).to_vector<int64_t>();
      epoch.insert(rows);
      seen.insert(rows.begin(), rows.end());
      widths.push_back(tokens.shape()[1]);
      const auto fits_smaller = [&](int64_t n) { return n > 0 && widths.back() > 8 && n <= widths.back() / 2; };
      mixed += std::ranges::any_of(lengths.to_vector<int64_t>(), fits_smaller);
    }
    CHECK(mixed <= 2);  // One where two buckets meet.
    CHECK_FALSE(std::ranges::is_sorted(widths));
    CHECK(seen.erase(0) == 2);
    CHECK(Rows(seen.begin(), seen.end()) == arange(1, 63).to_vector<int64_t>());
  }
  CHECK(batches[0] != batches[1]);
  CHECK(first_tokens.trace_count() == 3);
}

TEST_CASE("a loader checks its tensors, its options and its examples") {
  const Tensor four = zeros({4});
  expect_error([] { Loader({zeros({4, 2}), zeros({5})}); }, {"Loader", "f32[4, 2]", "f32[5]"});
  expect_error([] { Loader({tensor(1.0)}); }, {"Loader", "no first axis"});
  expect_error([&] { Loader({four}, {.batch_size = 0}); }, {"Loader", "batch_size", "0"});
  expect_error([&] { Loader({four}, {.drop_last = true, .pad_last = true}); }, {"drop_last", "pad_last"});
  expect_error([&] { Loader({four}, {.workers = -1}); }, {"workers", "-1"});
  expect_error([&] { Loader({four}, {.prefetch = 0}); }, {"prefetch", "0"});
  expect_error([&] { Loader({four}, {.buckets = {8, 4}}); }, {"buckets", "4 follows 8"});
  expect_error([&] { Loader({four}, {.padding_values = {0, 0}}); }, {"2 padding_values", "1 fields"});
  expect_error([&] { Loader({four}, {.group_by_length = {1, 2}}); }, {"2 lengths for 4 examples"});
  expect_error([] { Loader(-1, own_index); }, {"number of examples", "-1"});
  expect_error([] { Loader(0, own_index).next(); }, {"no next batch"});

  const auto first_batch = [](auto example) { Loader(4, example, {.shuffle = false, .buckets = {2}}).next(); };
  expect_error([&] { first_batch([](int64_t i) { return zeros({i}); }); }, {"f32[1] in example 1", "Sequence"});
  expect_error([&] { first_batch([](int64_t i) { return i < 2 ? tensor(1) : tensor(1.0); }); }, {"i64", "example 2"});
  expect_error([&] { first_batch([](int64_t i) { return Sequence{zeros({i})}; }); }, {"example 3", "last bucket is 2"});
  expect_error([&] { first_batch([](int64_t i) { return Sequence{tensor(i)}; }); }, {"example 0", "first axis"});
  expect_error([&] { first_batch([](int64_t) { return Tensor(); }); }, {"example 0", "undefined"});
}

TEST_CASE("a loader refuses a position that it lacks, nested loops, and being traced") {
  const Loader loader({arange(4)}, {.batch_size = 2});
  expect_error([&] { loader.seek(0, 3); }, {"no batch 3", "2 batches"});
  expect_error([&] { trace([&] { return loader.next()[0]; })(); }, {"Loader", "traced"});
  const auto nest = [&] {
    for ([[maybe_unused]] const auto& batch : loader) rest_of_epoch(loader);
  };
  expect_error(nest, {"another loop"});
  restore(loader.state(), {{"seed", tensor(0)}, {"epoch", tensor(0)}, {"batch", tensor(9)}});
  expect_error([&] { loader.next(); }, {"no batch 9"});
}

TEST_CASE("shards divide each batch, and none is left empty by a short one") {
  const auto parts_of = [](int64_t index) {
    std::vector<std::vector<int64_t>> parts;
    for (auto [x] : Loader({arange(12)}, {.batch_size = 5, .shuffle = false, .shard = {index, 3}}))
      parts.push_back(x.to_vector<int64_t>());
    return parts;
  };
  CHECK(parts_of(0) == std::vector<std::vector<int64_t>>{{0, 1}, {5, 6}, {10}});
  CHECK(parts_of(1) == std::vector<std::vector<int64_t>>{{2, 3}, {7, 8}, {11}});
  CHECK(parts_of(2) == std::vector<std::vector<int64_t>>{{4}, {9}, {10}});
  expect_error([] { Loader({arange(12)}, {.shard = {0, 2}}); }, {"shards", "seed"});
  expect_error([] { Loader({arange(12)}, {.batch_size = 2, .seed = 1, .shard = {0, 3}}); }, {"batch of 2", "3 shards"});
}

}  // namespace
}  // namespace reel::testing
