// How a job ends. Each hidden case is the program of a job's ranks, which a visible case starts under mpirun.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cstdlib>
#include <future>
#include <iostream>

#include "reel/distributed/distributed.h"
#include "reel/distributed/transport/job.h"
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

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

// The system kills the process with SIGXFSZ, once it has written 100 bytes of a file.
void die_at_next_write() {
  const rlimit no_core{0, 0}, short_files{100, 100};
  REQUIRE(setrlimit(RLIMIT_CORE, &no_core) == 0);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &short_files) == 0);
}

// Calls MPI as a program that uses it itself does.
template <class... Parameters>
void call_mpi(const char* name, Parameters... arguments) {
  void* library = dlopen((variable("OMPI_LIBDIR_LOC") + "/libmpi.so.40").c_str(), RTLD_NOW | RTLD_GLOBAL);
  REQUIRE(library != nullptr);
  REQUIRE(reinterpret_cast<int (*)(Parameters...)>(dlsym(library, name))(arguments...) == 0);
}

void init_funneled_mpi() {
  constexpr int funneled = 1;
  int provided = 0;
  call_mpi<int*, char***, int, int*>("MPI_Init_thread", nullptr, nullptr, funneled, &provided);
  REQUIRE(provided == funneled);
}

}  // namespace

// `over-tcp` runs this too.
TEST_CASE("train", "[.]") {
  init({.timeout = std::stod(variable("TIMEOUT", "600"))});
  const fs::path checkpoint = variable("CHECKPOINT");
  const int64_t width = std::stoll(variable("WIDTH", "8"));
  const nn::Sequential model(nn::Linear(4, width), nn::Tanh(), nn::Linear(width, 3));
  const std::string sharding = variable("SHARDING", "none");
  const std::vector<Variable> parameters =
      sharding == "none"
          ? model.parameters()
          : shard_parameters(model.parameters(), sharding == "optimizer" ? Sharding::optimizer : Sharding::parameters);
  auto optimizer = data_parallel(optim::Adam(parameters, {.learning_rate = 0.08 / static_cast<double>(width)}));
  const data::Loader batches({sin(reshape(arange(144.0), {36, 4})), arange(36) % 3},
                             {.batch_size = 12, .shard = shard()});
  if (exists(checkpoint)) distributed::load_checkpoint(checkpoint, model, optimizer, batches);
  if (rank() == 0) std::cout << "from step " << optimizer.step_count() << '\n';
  auto step = trace([&](const Tensor& x, const Tensor& y) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(x), y); });
  });
  while (optimizer.step_count() < 12) {
    const auto [x, y] = batches.next();
    const Tensor loss = step(x, y);
    const int64_t done = optimizer.step_count();
    if (rank() == 0) std::cout << "step " << done << ": loss " << loss.item<double>() << '\n' << std::flush;
    if (rank() == 1 && done == 8 && std::getenv("DIES_SAVING")) die_at_next_write();
    if (done % 4 == 0) distributed::save_checkpoint(checkpoint, model, optimizer, batches);
    if (rank() == 1 && done == 6 && std::getenv("DIES")) std::raise(SIGKILL);
  }
  // The end state goes to a single file, which can be compared.
  if (sharding == "none") return;
  on_first_rank([&] {
    const nn::Sequential whole(nn::Linear(4, width), nn::Tanh(), nn::Linear(width, 3));
    const optim::Adam state(whole.parameters());
    io::load_checkpoint(checkpoint, whole, state, batches);
    io::save_checkpoint(checkpoint, whole, state, batches);
  });
}

TEST_CASE("a killed rank ends the job, and its last checkpoint resumes on any number of ranks") {
  const bool is_sharded = GENERATE(false, true);
  const TemporaryFolder folder;
  const auto in = [&](const std::string& name) {
    fs::create_directory(folder.path() / name);
    return Arguments{"CHECKPOINT=" + (folder.path() / name / "run").string(),
                     is_sharded ? "SHARDING=parameters" : "SHARDING=none"};
  };
  const auto values = [&](const std::string& name) { return io::load_safetensors(folder.path() / name / "run"); };
  expect(run_job(2, "train", in("undisturbed")), 0, {"from step 0"});
  expect(run_job(2, "train", in("cut short") + Arguments{is_sharded ? "DIES_SAVING=1" : "DIES=1"}),
         is_sharded ? 128 + SIGXFSZ : killed, {"rank 1"});

  for (const int ranks : {0, 2, 3}) {
    CAPTURE(is_sharded, ranks);
    const std::string name = "on " + std::to_string(ranks);
    fs::copy(folder.path() / "cut short", folder.path() / name, fs::copy_options::recursive);
    expect(run_job(ranks, "train", in(name)), 0, {"from step 4"});
    CHECK(!exists(folder.path() / name / "run.shards"));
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
    if (child == 0) {
      try {
        barrier();
      } catch (const Error& error) {
        std::cout << error.what() << '\n';
      }
      std::exit(0);
    }
    REQUIRE(waitpid(child, nullptr, 0) == child);
  }
  barrier();
}

TEST_CASE("a rank's forked child cannot use collectives, and its end is not the end of the rank") {
  expect(run_job(2, "fork"), 0, {"has forked"});
}

TEST_CASE("count ranks", "[.]") { std::cout << "ranks: " << world_size() << '\n'; }

TEST_CASE("start a program", "[.]") {
  init();
  expect(run_job(0, "count ranks"), 0, {"ranks: 1"});
  barrier();
}

TEST_CASE("a program that a rank starts runs alone") { expect(run_job(2, "start a program", {"SLURM_NTASKS=2"}), 0); }

TEST_CASE("use MPI before Reel does", "[.]") {
  init_funneled_mpi();
  call_mpi("MPI_Finalize");
  expect_error([] { world_size(); }, {"MPI has been finalised"});
}

TEST_CASE("use a second thread", "[.]") {
  init_funneled_mpi();
  const auto on_second_thread = [] { std::async(std::launch::async, [] { barrier(); }).get(); };
  expect_error(on_second_thread, {"MPI_THREAD_SERIALIZED"});
  expect_equal(all_reduce(tensor(1)), tensor(2));
  expect_error(on_second_thread, {"barrier", "MPI_THREAD_SERIALIZED"});
  expect_equal(all_reduce(tensor(1)), tensor(2));
  call_mpi("MPI_Finalize");
  expect_error([] { barrier(); }, {"MPI has been finalised"});
}

TEST_CASE("a use that the program's own MPI does not allow is an error") {
  expect(run_job(2, GENERATE("use MPI before Reel does", "use a second thread")), 0, {"All tests passed"});
}

TEST_CASE("throw", "[.]") {
  if (rank() == 1) throw Error("unreadable");
  barrier();
}

TEST_CASE("a rank that fails ends the job") { expect(run_job(2, "throw"), failed, {"unreadable"}); }

TEST_CASE("stall", "[.]") {
  init();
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

TEST_CASE("never join", "[.]") {
  while (variable("PMIX_RANK") == "1") pause();
  init({.timeout = 0.5});
}

TEST_CASE("a rank gives up on one that never joins") {
  expect(run_job(2, "never join"), 1, {"waited 0.5 s for the other ranks to join"});
}

TEST_CASE("stall in an exchange", "[.]") {
  barrier();
  if (rank() == 1) {
    Job::get().agree("all_reduce of f32[3]");
    while (true) pause();
  }
  init({.timeout = 3});
  all_reduce(ones({3}));
}

TEST_CASE("a rank gives up on one that stops in the middle of an exchange") {
  expect(run_job(2, "stall in an exchange"), 1, {"waited 3 s for an exchange to finish"});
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

TEST_CASE("nor does one of several tasks of Slurm") {
  expect(run_job(0, "count ranks", {"SLURM_NTASKS=4"}), failed, {"SLURM_NTASKS is 4", "mpirun"});
  expect(run_job(0, "count ranks", {"SLURM_NTASKS=4", "SLURM_STEP_NUM_TASKS=1"}), 0, {"ranks: 1"});
}

}  // namespace reel::distributed
