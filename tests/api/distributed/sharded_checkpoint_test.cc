#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <filesystem>
#include <set>
#include <string>

#include "tests/api/distributed/training.h"
#include "tests/api/files.h"

namespace reel::distributed {
namespace {

using namespace reel::testing;
namespace fs = std::filesystem;

// All ranks use the folder of rank 0.
class SharedFolder {
 public:
  SharedFolder() {
    std::string text = folder_.path();
    text.resize(4096);
    const Tensor own = from_vector(std::vector<uint8_t>(text.begin(), text.end()), {-1}, Device::cpu());
    const std::vector<uint8_t> first = broadcast(own).to_vector<uint8_t>();
    path = fs::path(reinterpret_cast<const char*>(first.data())) / "run";
    shards = path.string() + ".shards";
  }

  std::set<fs::path> shard_files() const {
    const std::set<fs::path> files(fs::directory_iterator(shards), {});
    barrier();
    return files;
  }

  fs::path path, shards;

 private:
  TemporaryFolder folder_;
};

struct Run {
  Run(int seed, std::optional<Sharding> sharding)
      : model(make_model(seed)),
        optimizer(
            data_parallel(optim::AdamW(sharding ? shard_parameters(model.parameters(), *sharding) : model.parameters(),
                                       {.learning_rate = 0.01}))) {}
  Tensor go_on() { return train(model, optimizer, shard(), false); }

  nn::Sequential model;
  optim::AdamW optimizer;
};

}  // namespace

TEST_CASE_METHOD(SharedFolder, "a checkpoint resumes with any sharding") {
  const std::vector<std::optional<Sharding>> choices{std::nullopt, Sharding::optimizer, Sharding::parameters};
  const std::optional<Sharding> before = choices[GENERATE(0, 1, 2)], after = choices[GENERATE(0, 1, 2)];
  Run saved(0, before), resumed(1, after);
  saved.go_on();
  distributed::save_checkpoint(path, saved.model, saved.optimizer);
  const Tensor generator = random::state();
  random::seed(7);
  distributed::load_checkpoint(path, resumed.model, resumed.optimizer);
  expect_equal(random::state(), generator);
  expect_same_weights(resumed.model, saved.model, {});
  const Tolerance tolerance = before == after ? Tolerance{} : rounding;
  expect_close(resumed.go_on(), saved.go_on(), tolerance);
  expect_same_weights(resumed.model, saved.model, tolerance);
}

TEST_CASE_METHOD(SharedFolder, "sharded loading keeps ties, converts dtypes, and lists what is wrong") {
  struct Pair {
    Variable a, b;
    NamedVariables state() const { return {{"a", a}, {"b", b}}; }
  };
  const Tensor values = reshape(arange(10.0), {2, 5});
  const Variable tied(values), wide(zeros({2, 5}, DType::f64)), plain(zeros({2, 5})), turned(zeros({5, 2}));
  shard_parameters({tied, wide, plain, turned}, Sharding::parameters);
  const auto whole = [](const Variable& x) { return with_gathered_parameters([&] { return x; }); };
  distributed::save_checkpoint(path, Pair{tied, tied});

  expect_error([&] { distributed::load_checkpoint(path, Pair{plain, turned}, io::named("more", wide)); },
               {"misshapen: 'state.b' is f32[2, 5]", "f32[5, 2]", "missing: 'more'"});
  expect_equal(whole(plain), zeros({2, 5}));
  distributed::load_checkpoint(path, Pair{plain, wide});
  expect_equal(whole(plain), values);
  expect_equal(whole(wide), values.astype(DType::f64));

  // A value that is out of range in the last rank's shard alone changes no rank.
  const Variable large(where(values == 9, 1e6, values)), narrow(zeros({2, 5}, DType::f16));
  shard_parameters({large, narrow}, Sharding::parameters);
  distributed::save_checkpoint(path, large);
  expect_error([&] { distributed::load_checkpoint(path, narrow); }, {"out of range"});
  expect_equal(whole(narrow), zeros({2, 5}, DType::f16));
}

TEST_CASE_METHOD(SharedFolder, "each save leaves one shard for each rank, and a plain save leaves none") {
  if (world_size() == 1) SKIP("it takes two ranks");
  const Run run(0, Sharding::parameters);
  distributed::save_checkpoint(path, run.model, run.optimizer);
  const std::set<fs::path> first = shard_files();
  distributed::save_checkpoint(path, run.model, run.optimizer);
  const std::set<fs::path> second = shard_files();
  CHECK(std::ssize(second) == world_size());
  CHECK(!second.contains(*first.begin()));

  expect_error([&] { io::save_checkpoint(path, run.optimizer); }, {"distributed::save_checkpoint"});
  distributed::save_checkpoint(path, make_model(0));
  CHECK(!exists(shards));
  barrier();
}

TEST_CASE_METHOD(SharedFolder, "later saves keep the shards of a file that was renamed") {
  if (world_size() == 1) SKIP("it takes two ranks");
  Run run(0, Sharding::parameters);
  const fs::path backup = path.string() + ".bak";
  distributed::save_checkpoint(path, run.model, run.optimizer);
  on_first_rank([&] { fs::rename(path, backup); });
  run.go_on();
  for (int i = 0; i < 2; ++i) distributed::save_checkpoint(path, run.model, run.optimizer);
  distributed::save_checkpoint(path, make_model(1));
  on_first_rank([&] { fs::copy(shards, backup.string() + ".shards"); });
  distributed::load_checkpoint(backup, run.model, run.optimizer);
  expect_same_weights(run.model, make_model(0), {});
  barrier();
}

TEST_CASE_METHOD(SharedFolder, "a save that fails on one rank leaves the earlier checkpoint whole") {
  if (world_size() == 1) SKIP("it takes two ranks");
  Run run(0, Sharding::parameters);
  distributed::save_checkpoint(path, run.model, run.optimizer);
  const std::set<fs::path> files = shard_files();
  run.go_on();

  const TemporaryFolder unshared;
  const auto save_with_rank_1_in = [&](const fs::path& own) {
    distributed::save_checkpoint(rank() == 1 ? own : path, run.model, run.optimizer);
  };
  expect_error([&] { save_with_rank_1_in(unshared.path() / "absent" / "run"); }, {"cannot create the folder"});
  expect_error([&] { save_with_rank_1_in(unshared.path() / "run"); }, {"-1.safetensors", "all ranks share"});
  barrier();
  CHECK(shard_files() == files);
  distributed::load_checkpoint(path, run.model, run.optimizer);
  expect_same_weights(run.model, make_model(0), {});
}

TEST_CASE_METHOD(SharedFolder, "a damaged shard is an error on all ranks, and changes nothing") {
  if (world_size() == 1) SKIP("it takes two ranks");
  const Run saved(0, Sharding::optimizer), run(1, Sharding::parameters);
  distributed::save_checkpoint(path, saved.model, saved.optimizer);
  const fs::path last = *shard_files().rbegin();
  const auto load = [&] { distributed::load_checkpoint(path, run.model, run.optimizer); };
  on_first_rank([&] { fs::resize_file(last, fs::file_size(last) - 4); });
  expect_error(load, {last.filename().string(), "cut short"});
  on_first_rank([&] { fs::remove(last); });
  expect_error(load, {last.filename().string(), "missing"});
  expect_same_weights(run.model, make_model(1), {});
}

}  // namespace reel::distributed
