// How a job ends. Each hidden case is the program of a job's ranks, which a visible case starts under mpirun.
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>
#include <iostream>

#include "reel/distributed/distributed.h"
#include "reel/reel.h"
#include "tests/examples/machine.h"
#include "tests/support/expect.h"

namespace reel::distributed {
namespace {

using namespace reel::testing;
namespace fs = std::filesystem;

// With no ranks, there is no mpirun either.
examples::ProgramResult run_job(int ranks, const std::string& program, const Arguments& variables = {}) {
  return examples::run_program(Arguments{"env", "-u", "TEST_PREMATURE_EXIT_FILE", "-u", "XML_OUTPUT_FILE"} + variables +
                                   (ranks > 0 ? mpirun(ranks) : Arguments{}) +
                                   Arguments{fs::read_symlink("/proc/self/exe"), program, "--colour-mode=none"},
                               ".");
}

// What Catch2 gives for a failed case, and mpirun for a rank that was killed.
constexpr int failed = 42, killed = 128 + SIGKILL;

}  // namespace

TEST_CASE("train", "[.]") {
  const fs::path checkpoint = std::getenv("CHECKPOINT");
  const nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 3));
  auto optimizer = data_parallel(optim::Adam(model.parameters(), {.learning_rate = 0.01}));
  const data::Loader batches({sin(reshape(arange(144.0), {36, 4})), arange(36) % 3},
                             {.batch_size = 12, .shard = shard()});
  if (exists(checkpoint)) distributed::load_checkpoint(checkpoint, model, optimizer, batches);
  if (rank() == 0) std::cout << "from step " << optimizer.step_count() << '\n';
  auto step = trace([&](const Tensor& x, const Tensor& y) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(x), y); });
  });
  while (optimizer.step_count() < 12) {
    const auto [x, y] = batches.next();
    step(x, y);
    if (optimizer.step_count() % 4 == 0) distributed::save_checkpoint(checkpoint, model, optimizer, batches);
    if (std::getenv("DIES") && rank() == 1 && optimizer.step_count() == 6) std::raise(SIGKILL);
  }
}

TEST_CASE("a killed rank ends the job, and its last checkpoint resumes on any number of ranks") {
  const TemporaryFolder folder;
  const auto in = [&](const std::string& name) { return "CHECKPOINT=" + (folder.path() / name).string(); };
  const auto values = [&](const std::string& name) { return io::load_safetensors(folder.path() / name); };
  expect(run_job(2, "train", {in("undisturbed")}), 0, {"from step 0"});
  expect(run_job(2, "train", {in("cut short"), "DIES=1"}), killed, {"rank 1"});

  for (const int ranks : {0, 2, 3}) {
    CAPTURE(ranks);
    const std::string name = "on " + std::to_string(ranks);
    fs::copy_file(folder.path() / "cut short", folder.path() / name);
    expect(run_job(ranks, "train", {in(name)}), 0, {"from step 4"});
    const StateDict resumed = values(name);
    for (const auto& [key, value] : values("undisturbed")) {
      CAPTURE(key);
      if (ranks == 2) {
        expect_equal(resumed.at(key), value);
      } else if (!key.starts_with("random.")) {
        expect_close(resumed.at(key), value, Tolerance{.absolute = 1e-5});
      }
    }
  }
}

TEST_CASE("end early", "[.]") {
  if (rank() == 0) all_reduce(ones({3}));
}

TEST_CASE("a rank that waits for one which has ended gets an error") {
  expect(run_job(2, "end early"), failed, {"disagree", "f32[3]", "program"});
}

TEST_CASE("fork", "[.]") {
  init();
  if (rank() == 0) {
    const pid_t child = fork();
    if (child == 0) std::exit(0);
    REQUIRE(waitpid(child, nullptr, 0) == child);
  }
  barrier();
}

TEST_CASE("the end of a rank's child is not the end of the rank") { expect(run_job(2, "fork"), 0); }

TEST_CASE("throw", "[.]") {
  if (rank() == 1) throw Error("unreadable");
  barrier();
}

TEST_CASE("a rank that fails ends the job") { expect(run_job(2, "throw"), failed, {"unreadable"}); }

TEST_CASE("stall", "[.]") {
  init({.timeout = 0.2});
  while (rank() == 1) pause();
  expect_error([] { barrier(); }, {"waited 0.2 s", "barrier"});
  expect_error([] { all_reduce(ones({2})); }, {"lost each other"});
  std::cout << "gave up" << std::endl;  // NOLINT(performance-avoid-endl)
  FAIL();
}

TEST_CASE("a rank gives up on one that never comes") {
  const examples::ProgramResult result = run_job(2, "stall");
  expect(result, failed, {"gave up", "2 passed"});
}

TEST_CASE("count threads", "[.]") {
  init();
  std::cout << "threads: " << thread_count() << '\n';
}

TEST_CASE("ranks on the same cores divide them, unless the user has chosen") {
  const double half = std::max(thread_count() / 2, 1);
  CHECK(figures(run_job(2, "count threads"), "threads: ") == std::vector{half, half});
  CHECK(figures(run_job(2, "count threads", {"OMP_NUM_THREADS=3"}), "threads: ") == std::vector{3.0, 3.0});
}

TEST_CASE("a process that another MPI has started does not take itself for the only one") {
  expect(run_job(0, "count threads", {"PMI_SIZE=2"}), failed, {"another MPI"});
}

}  // namespace reel::distributed
