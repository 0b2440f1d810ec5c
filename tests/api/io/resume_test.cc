// Training that goes on from a checkpoint: in another process, and in a later release.
#include <catch2/catch_test_macros.hpp>
#include <csignal>

#include "examples/support/program.h"
#include "reel/data/loader.h"
#include "reel/io/checkpoint.h"
#include "reel/io/safetensors.h"
#include "reel/nn/linear.h"
#include "reel/nn/normalization.h"
#include "reel/nn/sequential.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/optim/adagrad.h"
#include "reel/optim/adam.h"
#include "reel/optim/lbfgs.h"
#include "reel/optim/loss_scaler.h"
#include "reel/optim/plateau.h"
#include "reel/optim/rmsprop.h"
#include "reel/optim/sgd.h"
#include "reel/optim/weight_average.h"
#include "tests/api/io/scratch.h"
#include "tests/api/io/training.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

// Runs resume.cc after the shell commands `before`, and gives its status.
int resume(const std::filesystem::path& path, bool traced, const std::string& before = "") {
  const std::string script = before + R"(exec tests/api/io/resume "$@")";
  const char* device = default_device() == Device::cpu() ? "cpu" : "cuda";
  const auto result = examples::run_program({"sh", "-c", script, "sh", path, traced ? "traced" : "eager", device}, ".");
  UNSCOPED_INFO(result.output);
  return result.status;
}

// The objects of format_1.safetensors, which never changes: one of each kind.
std::vector<io::CheckpointPart> format_1_objects() {
  const nn::Sequential model(nn::Linear(2, 2, {.bias = false}), nn::BatchNorm2d(2));
  const std::vector<Variable> weight{model.parameters()[0]};
  optim::AdamW adamw(model.parameters());
  adamw.set_accumulation(2);
  return {model,
          adamw,
          io::named("adam", optim::Adam(weight, {.amsgrad = true})),
          io::named("sgd", optim::SGD(weight, {.momentum = 0.9})),
          io::named("rmsprop", optim::RMSprop(weight, {.momentum = 0.9, .centered = true})),
          io::named("adagrad", optim::Adagrad(weight)),
          io::named("lbfgs", optim::LBFGS(weight, {.history_size = 2})),
          optim::LossScaler(),
          optim::ReduceOnPlateau(),
          optim::WeightAverage(weight),
          data::Loader({arange(100)}),
          weight[0]};
}

}  // namespace

TEST_CASE_METHOD(Scratch, "five steps, a checkpoint, and five more in a new process give the bits of ten") {
  for (const bool traced : {false, true}) {
    CAPTURE(traced);
    train({}, 10, traced, path);
    const std::string after_ten = contents_of(path);
    train({}, 5, traced, path);
    CHECK((contents_of(path) != after_ten));
    REQUIRE(resume(path, traced) == 0);
    CHECK((contents_of(path) == after_ten));
    expect_equal(io::load_safetensors(path).at("optimizer.step"), tensor(10));
  }
}

TEST_CASE_METHOD(Scratch,
                 "a process that is killed while it saves leaves the earlier checkpoint whole, and no litter") {
  train({}, 5, false, path);
  const std::string earlier = contents_of(path);
  const int status = resume(path, false, "ulimit -c 0; ulimit -f 4; ");  // A signal ends it at that many blocks.
  CHECK(status == 128 + SIGXFSZ);
  CHECK((contents_of(path) == earlier));
  CHECK(resume(path, false) == 0);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("a checkpoint of format 1 loads into each kind of object") {
  const std::vector<io::CheckpointPart> objects = format_1_objects();
  io::load_checkpoint("tests/api/io/format_1.safetensors", objects);
  expect_equal(random::state(), tensor({7, 0}));
  // Each Variable was saved full of the length of its name, plus 1. The bare one is tied to "0.weight".
  for (const io::CheckpointPart& object : objects) {
    for (const auto& [name, variable] : object.variables()) {
      CAPTURE(object.name(), name);
      const bool is_newer = name == "epoch_layout";
      expect_equal(variable, full_like(variable, is_newer ? 0 : name.empty() ? 9 : name.size() + 1));
    }
  }
}

// Three ranks saved format_2.safetensors and its shards, which never change. Their one step of SGD started from a
// weight and a bias that counted up from 0, with gradients of 2 and 3, and a rate of 1/2.
TEST_CASE("a checkpoint of format 2 loads into one process") {
  const nn::Linear model(3, 2);
  const optim::SGD optimizer(model.parameters(), {.momentum = 0.9});
  io::load_checkpoint("tests/api/io/format_2.safetensors", model, optimizer);
  expect_equal(model.weight, tensor({{-1.0, 0.0, 1.0}, {2.0, 3.0, 4.0}}));
  expect_equal(model.bias.value(), tensor({-1.5, -0.5}));
  CHECK(optimizer.step_count() == 1);
  expect_equal(optimizer.state().back().second, tensor({3.0, 3.0}));
}
