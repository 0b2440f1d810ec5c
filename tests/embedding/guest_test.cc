// What Reel leaves alone in its host, and what it takes from its surroundings. tests/package loads it with dlopen.
#include <omp.h>
#include <sched.h>
#include <xmmintrin.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cfenv>
#include <filesystem>
#include <iostream>

#include "examples/support/program.h"
#include "reel/device/cpu/cores.h"
#include "reel/reel.h"
#include "tests/api/files.h"
#include "tests/embedding/learner.h"

namespace reel::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

// What a hidden test case prints in a process of its own, which `launcher` starts.
std::string output_of(const std::string& test_case, const std::vector<std::string>& launcher) {
  std::vector<std::string> command{"env", "-u", "TEST_PREMATURE_EXIT_FILE", "-u", "XML_OUTPUT_FILE"};
  command.insert(command.end(), launcher.begin(), launcher.end());
  command.insert(command.end(), {std::filesystem::read_symlink("/proc/self/exe"), test_case});
  return examples::run_program(command, ".").output;
}

// Ops on oneDNN, each of a kind of its own. The results are 2 * 3 * 200 * 300, 4 * 4 * 2 * 3 * 2 * 2, and 4.
Tensor product() { return sum(matmul(ones({2, 3, 200}), ones({2, 200, 300}))); }
Tensor convolution() { return sum(conv2d(ones({1, 3, 5, 5}), ones({2, 3, 2, 2}))); }
Tensor pooling() { return sum(avg_pool2d(ones({1, 1, 4, 4}), 2)); }

}  // namespace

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
    return output_of("print the thread count", {variable, "taskset", "--cpu-list", std::to_string(sched_getcpu())});
  };
  CHECK(on_one_core("UNRELATED=").find("threads: 1.") != std::string::npos);
  CHECK(on_one_core("OMP_NUM_THREADS=3").find("threads: 3.") != std::string::npos);
}

TEST_CASE("run ops at exit", "[.]") {
  static auto traced = trace([](const Tensor& x) {
    const Tensor images = avg_pool2d(conv2d(x, ones({3, 1, 1, 1}), ones({3})), 2);
    return sum(linear(reshape(images, {3, 4}), ones({5, 4}), ones({5})));  // 3 * 5 * (4 * 2 + 1)
  });
  struct Farewell {
    const char* name;
    ~Farewell() {
      try {
        std::cout << name << ": " << product() << ' ' << convolution() << ' ' << pooling() << ' '
                  << traced(ones({1, 1, 4, 4})) << '\n';
      } catch (const Error& error) {
        std::cout << error.what() << '\n';
      }
    }
  };
  static const Farewell before{"before"};
  product();
  static const Farewell between{"between"};
  convolution();
  traced(ones({1, 1, 4, 4}));
  static const Farewell after{"after"};
}

TEST_CASE("destructors run ops at exit, whether they are older or newer than oneDNN's static objects") {
  const std::string output = output_of("run ops at exit", {"timeout", "100"});
  CHECK_THAT(output, ContainsSubstring("after: 360000.0 384.0 4.0 135.0\nbetween: 360000.0 384.0 4.0 135.0\n"));
  CHECK_THAT(output, ContainsSubstring("before: 360000.0 384.0 4.0 135.0\n"));
}

TEST_CASE("the CPU quota is the least of the process's control groups") {
  const TemporaryFolder root;
  CHECK(cpu::cpu_quota(root.path()) == std::nullopt);

  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/pods/web\n");
    root.write("proc/self/mountinfo",
               "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n");
    root.write("sys/fs/cgroup/pods/web/cpu.max", "max 100000\n");
    CHECK(cpu::cpu_quota(root.path()) == std::nullopt);
    root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    root.write("sys/fs/cgroup/cpu.max", "400000 100000\n");
    CHECK(cpu::cpu_quota(root.path()) == 2.5);
  }
  SECTION("version 1, in a container that sees only its own group") {
    root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n");
    root.write("proc/self/mountinfo",
               "40 30 0:35 /other /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
               "41 30 0:36 /docker/1f /sys/fs/cgroup/cpu,cpuacct ro master:17 - cgroup cgroup rw,cpu,cpuacct\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    CHECK(cpu::cpu_quota(root.path()) == std::nullopt);
    root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    CHECK(cpu::cpu_quota(root.path()) == 0.5);
  }
  SECTION("version 1 at a place of its own, beside version 2 and a mount of other groups") {
    root.write("proc/self/cgroup", "4:cpuacct,cpu:/jobs/7/step\n0::/jobs\n");
    root.write("proc/self/mountinfo",
               "40 30 0:35 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
               "41 30 0:36 /jobs /mnt/our\\040groups rw - cgroup none rw,cpuacct,cpu\n"
               "42 30 0:36 /daemons /mnt/others rw - cgroup none rw,cpuacct,cpu\n");
    for (const auto& [group, quota] : {std::pair{"mnt/our groups/7/", "300000\n"}, {"mnt/others/", "100000\n"}}) {
      root.write(group + std::string("cpu.cfs_period_us"), "100000\n");
      root.write(group + std::string("cpu.cfs_quota_us"), quota);
    }
    CHECK(cpu::cpu_quota(root.path()) == 3);
  }
}

}  // namespace reel::testing
