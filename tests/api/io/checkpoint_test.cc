// What a checkpoint holds, and how it is matched to objects. resume_test.cc has whole training runs.
#include "reel/io/checkpoint.h"

#include <catch2/catch_test_macros.hpp>
#include <cmath>

#include "reel/graph/trace.h"
#include "reel/io/safetensors.h"
#include "reel/nn/linear.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/view.h"
#include "tests/api/io/scratch.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

struct Counter {
  Variable count{tensor(0)};
  NamedVariables state() const { return {{"count", count}}; }
};

struct Pair : nn::Module {
  Variable first{random::normal({2})}, second{random::normal({2})};
  nn::Parts parts() const override { return {{"first", first}, {"second", second}}; }
};

// Those of the objects, without the generators'.
std::vector<std::string> keys_in(const std::filesystem::path& path) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : io::load_safetensors(path)) {
    if (!key.starts_with("random.")) keys.push_back(key);
  }
  return keys;
}

}  // namespace

TEST_CASE_METHOD(Scratch, "a checkpoint restores its objects and the random stream, under readable keys") {
  const nn::Linear generator(2, 3), critic(3, 1);
  const Counter counter;
  const Variable best(tensor(0.5)), epoch(tensor(7));
  counter.count.assign(tensor(3));
  io::save_checkpoint(path, generator, critic, counter, best, io::named("epoch", epoch));
  const Tensor next_draw = random::uniform({5});
  CHECK(keys_in(path) == std::vector<std::string>{"epoch", "model.bias", "model.weight", "model_2.bias",
                                                  "model_2.weight", "state.count", "variable"});
  CHECK(io::load_safetensors_metadata(path) == io::Metadata{{"reel.checkpoint", "1"}});

  const nn::Linear new_generator(2, 3), new_critic(3, 1);
  counter.count.assign(tensor(0));
  best.assign(tensor(0.0));
  epoch.assign(tensor(0));
  io::load_checkpoint(path, io::named("epoch", epoch), new_generator, new_critic, counter, best);
  expect_same(new_generator.state_dict(), generator.state_dict());
  expect_same(new_critic.state_dict(), critic.state_dict());
  expect_equal(counter.count, tensor(3));
  expect_equal(best, tensor(0.5));
  expect_equal(epoch, tensor(7));
  expect_equal(random::uniform({5}), next_draw);
  for (const char* name : {"", "a.b", "random"}) expect_error([&] { io::named(name, epoch); }, {"named", "no dot"});
}

TEST_CASE_METHOD(Scratch, "loading only a checkpoint's model leaves the random stream alone") {
  const nn::Linear model(2, 3), other(2, 3);
  io::save_checkpoint(path, model, Counter());
  random::seed(5);
  io::load_checkpoint(path, other);
  expect_same(other.state_dict(), model.state_dict());
  expect_equal(random::state(), tensor({5, 0}));
}

TEST_CASE_METHOD(Scratch, "a tied Variable is stored once, and loads under each of its keys") {
  Pair tied;
  tied.second = tied.first;
  io::save_checkpoint(path, tied, tied.first);
  CHECK(keys_in(path) == std::vector<std::string>{"model.first"});
  CHECK(io::load_safetensors_metadata(path).at("reel.tied.model.second") == "model.first");
  const Pair untied;
  const Variable alone(zeros({2}));
  io::load_checkpoint(path, untied);
  io::load_checkpoint(path, alone);
  for (const Variable& loaded : {untied.first, untied.second, alone}) expect_equal(loaded, tied.first);

  io::save_checkpoint(path, Pair());
  expect_error([&] { io::load_checkpoint(path, tied); }, {"tied: 'model.first' and 'model.second'"});
}

TEST_CASE_METHOD(Scratch, "a checkpoint that does not fit lists every wrong key, and changes no object") {
  io::save_checkpoint(path, Pair(), nn::Linear(2, 3), Counter());
  const Pair fitting;
  const nn::Linear wrong(4, 3, {.bias = false});
  const StateDict before = fitting.state_dict();
  const Tensor stream = random::state();
  expect_error([&] { io::load_checkpoint(path, fitting, wrong, Counter(), Variable(tensor(0))); },
               {"load_checkpoint", path.native(), "misshapen: 'model_2.weight'", "unexpected: 'model_2.bias'",
                "missing: 'variable'"});
  expect_same(fitting.state_dict(), before);
  expect_equal(random::state(), stream);
}

TEST_CASE_METHOD(Scratch, "a value that its Variable's dtype would make infinite is refused, and nothing changes") {
  for (const auto& [dtype, too_large] : {std::pair{DType::f16, 1e6}, {DType::bf16, -3.4e38}, {DType::f32, 1e39}}) {
    const Variable first(tensor(1.0)), narrow(zeros({3}, dtype));
    const Tensor values = tensor({0.5, too_large, 0.0}, DType::f64);
    io::save_checkpoint(path, Variable(tensor(2.0)), Variable(values));
    expect_error([&] { io::load_checkpoint(path, first, narrow); }, {"out of range: 'variable_2'", format_as(dtype)});
    expect_equal(first, tensor(1.0));
    expect_equal(narrow, zeros({3}, dtype));
    const auto traced = trace([&](const Tensor& x) {
      restore({{"w", narrow}}, {{"w", x}});
      return x;
    });
    expect_error([&] { traced(values); }, {"whether 'w' fits", "convert it first"});

    restore({{"w", narrow}}, {{"w", tensor({-INFINITY, NAN, 1e-60}, DType::f64)}});
    expect_equal(narrow, tensor({-INFINITY, NAN, 0.0}, dtype));
  }
}

TEST_CASE_METHOD(Scratch, "unsigned entries restore into signed Variables if their values fit") {
  const auto save = [&](const Tensor& value) { io::save_checkpoint(path, Variable(value)); };
  const Variable narrow(tensor(0, DType::i32)), wide(tensor(0));
  for (const DType dtype : {DType::u16, DType::u32, DType::u64}) {
    narrow.assign(zeros_like(narrow));
    save(tensor(65535, dtype));
    io::load_checkpoint(path, narrow);
    expect_equal(narrow, tensor(65535, DType::i32));
  }
  save(tensor(UINT32_MAX, DType::u32));
  expect_error([&] { io::load_checkpoint(path, narrow); }, {"out of range: 'variable'", "i32"});
  io::load_checkpoint(path, wide);
  expect_equal(wide, tensor(4294967295));

  save(tensor(INT64_MAX, DType::u64));
  restore({{"variable", wide}}, io::load_safetensors(path), {.strict = false});
  CHECK(wide.value().item<int64_t>() == INT64_MAX);
  save(tensor(UINT64_MAX, DType::u64));
  expect_error([&] { io::load_checkpoint(path, narrow); }, {"out of range: 'variable'", "i32"});
  expect_error([&] { io::load_checkpoint(path, wide); }, {"out of range: 'variable'", "i64"});
}

TEST_CASE_METHOD(Scratch, "a checkpoint loads on other devices than its own") {
  io::save_safetensors(path, {{"random.cpu", tensor({3, 4})}, {"random.cuda:99", tensor({5, 6})}},
                       {{"reel.checkpoint", "1"}});
  io::load_checkpoint(path);
  expect_equal(random::state(), tensor({3, 4}));
}

TEST_CASE_METHOD(Scratch, "plain weights, and a newer or damaged checkpoint, are refused") {
  const Variable variable(tensor(0));
  const auto expect_wrong = [&](const io::Metadata& metadata, std::string_view reason) {
    io::save_safetensors(path, {{"variable", tensor(1)}}, metadata);
    expect_error([&] { io::load_checkpoint(path, variable); }, {"load_checkpoint", path.native(), reason});
  };
  expect_wrong({{"format", "pt"}}, "use model.load_state_dict(io::load_safetensors(path))");
  expect_wrong({{"reel.checkpoint", "3"}}, "use a newer release");
  expect_wrong({{"reel.checkpoint", "1x"}}, "no version");
  expect_wrong({{"reel.checkpoint", "1"}, {"reel.tied.a", "b"}}, "it ties 'a' to 'b'");
  expect_wrong({{"reel.checkpoint", "1"}}, "missing: 'random.cpu'");
  expect_equal(variable, tensor(0));
  expect_survives_full_disk([&] { io::save_checkpoint(path, nn::Linear(30, 30)); });
}

TEST_CASE_METHOD(Scratch, "one process loads a checkpoint of format 2, unless its parts disagree") {
  const std::filesystem::path shards = path.string() + ".shards";
  std::filesystem::create_directory(shards);
  const auto write_shard = [&](int rank, const StateDict& tensors) {
    io::save_safetensors(shards / ("0123456789abcdef-" + std::to_string(rank) + ".safetensors"), tensors);
  };
  const auto write_index = [&](io::Metadata metadata) {
    metadata.insert({{"reel.checkpoint", "2"},
                     {"reel.shards.id", "0123456789abcdef"},
                     {"reel.shards.ranks", "2"},
                     {"reel.shape.variable", "3,1"},
                     {"reel.shape.scalar", ""}});
    io::save_safetensors(path, {{"random.cpu", tensor({3, 4})}}, metadata);
  };
  write_shard(0, {{"variable", tensor({1, 2})}, {"scalar", ones({1})}});
  write_shard(1, {{"variable", ones({1}, DType::i64)}, {"scalar", ones({0})}});
  const Variable variable(zeros({3, 1}, DType::i64)), scalar(zeros({}));
  const auto load = [&] { io::load_checkpoint(path, variable, io::named("scalar", scalar)); };
  const auto expect_wrong = [&](const io::Metadata& metadata, std::string_view reason) {
    write_index(metadata);
    expect_error(load, {"load_checkpoint", reason});
  };
  expect_wrong({{"reel.shards.id", "../0123456789abc"}}, "hexadecimal");
  expect_wrong({{"reel.shards.ranks", "0"}}, "0 ranks");
  expect_wrong({{"reel.shards.ranks", "1"}}, "its shards have 2 elements");
  expect_wrong({{"reel.shards.ranks", "1000000000000"}}, "-2.safetensors': it is missing");
  expect_wrong({{"reel.shape.variable", "3,-1"}}, "no count");
  expect_wrong({{"reel.shape.other", "1"}}, "it lacks 'other'");

  write_index({});
  load();
  expect_equal(variable, reshape(tensor({1, 2, 1}), {3, 1}));
  expect_equal(scalar, ones({}));
  write_shard(1, {{"variable", ones({1})}, {"scalar", ones({0})}});
  expect_error(load, {"must be a vector of i64"});
}
