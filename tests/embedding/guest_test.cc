// What Reel leaves alone in its host, and what it takes from its surroundings. tests/package loads it with dlopen.
#include <omp.h>
#include <sched.h>
#include <xmmintrin.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cfenv>
#include <filesystem>
#include <iostream>

#include "examples/support/program.h"
#include "reel/device/cpu/cores.h"
#include "reel/reel.h"
#include "tests/api/files.h"
#include "tests/embedding/learner.h"

namespace reel::testing {

TEST_CASE("training keeps the host's floating-point mode and OpenMP settings") {
  constexpr unsigned flags = 0x3F, flush_to_zero = 0x8040;
  const unsigned original = _mm_getcsr();
  const int threads = omp_get_max_threads(), own_threads = thread_count();
  if (GENERATE(false, true)) {
    _mm_setcsr(original | flush_to_zero);
    std::fesetround(FE_UPWARD);
  }
  omp_set_num_threads(5);
  omp_set_max_active_levels(3);
  const auto settings = [] {
    return std::vector<int>{static_cast<int>(_mm_getcsr() & ~flags), std::fegetround(), omp_get_max_threads(),
                            omp_get_dynamic(), omp_get_max_active_levels()};
  };
  const std::vector<int> before = settings();
  set_thread_count(2);
  Learner(GENERATE(false, true), 256).step(64, 8);
  const std::vector<int> after = settings();

  std::fesetround(FE_TONEAREST);
  _mm_setcsr(original);
  omp_set_num_threads(threads);
  set_thread_count(own_threads);
  CHECK(after == before);
}

TEST_CASE("print the thread count", "[.]") {
  omp_set_num_threads(7);
  std::cout << "threads: " << thread_count() << ".\n";
}

TEST_CASE("the default thread count follows the affinity, unless OMP_NUM_THREADS is set") {
  const auto on_one_core = [](const std::string& variable) {
    return examples::run_program({"env", "-u", "TEST_PREMATURE_EXIT_FILE", "-u", "XML_OUTPUT_FILE", variable, "taskset",
                                  "--cpu-list", std::to_string(sched_getcpu()),
                                  std::filesystem::read_symlink("/proc/self/exe"), "print the thread count"},
                                 ".")
        .output;
  };
  CHECK(on_one_core("UNRELATED=").find("threads: 1.") != std::string::npos);
  CHECK(on_one_core("OMP_NUM_THREADS=3").find("threads: 3.") != std::string::npos);
}

TEST_CASE("the CPU quota is the least of the process's control groups") {
  const TemporaryFolder root;
  CHECK(cpu::cpu_quota(root.path()) == std::nullopt);

  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/pods/web\n");
    root.write("sys/fs/cgroup/pods/web/cpu.max", "max 100000\n");
    CHECK(cpu::cpu_quota(root.path()) == std::nullopt);
    root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    root.write("sys/fs/cgroup/cpu.max", "400000 100000\n");
    CHECK(cpu::cpu_quota(root.path()) == 2.5);
  }
  SECTION("version 1, in a container that sees only its own group") {
    root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(cpu::cpu_quota(root.path()) == std::nullopt);
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    CHECK(cpu::cpu_quota(root.path()) == 0.5);
  }
}

}  // namespace reel::testing
