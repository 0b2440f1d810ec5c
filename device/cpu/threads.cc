#include "reel/device/cpu/threads.h"

#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "reel/core/fail.h"
#include "reel/core/plan.h"
#include "reel/device/cpu/cores.h"

namespace reel {
namespace {

namespace fs = std::filesystem;

// cgroups v2 has both numbers in one file, with "max" for no limit. cgroups v1 has two files, with -1 for no limit.
std::optional<double> quota_in(const fs::path& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

bool lists_cpu(const std::string& names) { return ("," + names + ",").find(",cpu,") != std::string::npos; }

// Returns the path of the process's CPU cgroup for each file system type, "cgroup" or "cgroup2".
std::map<std::string, fs::path> own_groups(const fs::path& root) {
  std::map<std::string, fs::path> groups;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, path);) {
    if (controllers.empty()) groups["cgroup2"] = path;
    if (lists_cpu(controllers)) groups["cgroup"] = path;
  }
  return groups;
}

// mountinfo writes a space or a backslash as a backslash and three octal digits.
fs::path unescaped(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    path.replace(at, 4, 1, static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return path;
}

constexpr int most_threads = 1024;

constinit std::atomic<bool> chosen = false;

// omp_get_num_procs counts the cores of the calling thread, which the host program may have pinned. The process's
// affinity can be too small as well, if OpenMP has pinned the main thread. So take the larger count.
int core_count() {
  cpu_set_t of_process{};
  sched_getaffinity(getpid(), sizeof of_process, &of_process);
  return std::max(CPU_COUNT(&of_process), omp_get_num_procs());
}

int default_count(int on_cores = 1, int on_machine = 1) {
  const char* wish = std::getenv("OMP_NUM_THREADS");
  if (const long count = wish ? std::strtol(wish, nullptr, 10) : 0; count > 0)
    return static_cast<int>(std::min<long>(count, most_threads));
  // The quota is rounded down, because a whole team waits for any thread that the quota has throttled.
  const double cores = std::min<double>(cpu::cpu_quota().value_or(most_threads) / on_machine, most_threads);
  return std::max(std::min(core_count() / on_cores, static_cast<int>(cores)), 1);
}

std::atomic<int>& setting() {
  static std::atomic<int> count = default_count();
  return count;
}

}  // namespace

std::optional<double> cpu::cpu_quota(const fs::path& root) {
  const std::map<std::string, fs::path> groups = own_groups(root);
  std::optional<double> least;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // A mount shows the group `top` at `place`. Any number of fields may come before the dash.
    std::istringstream fields(line);
    std::string skipped, top, place, type, options;
    fields >> skipped >> skipped >> skipped >> top >> place;
    while (fields >> skipped && skipped != "-") continue;
    fields >> type >> skipped >> options;
    if (!groups.contains(type) || (type == "cgroup" && !lists_cpu(options))) continue;

    fs::path group = groups.at(type).lexically_relative(unescaped(top));
    if (!group.empty() && *group.begin() == "..") continue;  // The mount shows other processes' groups.
    // Every ancestor's limit holds too.
    for (const fs::path mount = root / unescaped(place).relative_path();; group = group.parent_path()) {
      if (const std::optional<double> quota = quota_in(mount / group)) least = std::min(*quota, least.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return least;
}

int thread_count() { return setting().load(std::memory_order_relaxed); }

void set_thread_count(int count) {
  if (count < 1 || count > most_threads) {
    fail("set_thread_count: the count is {}, but must be from 1 to {}", count, most_threads);
  }
  chosen = true;
  setting() = count;
  invalidate_plans();
}

void cpu::share_cores(int on_cores, int on_machine) {
  if (chosen) return;
  setting() = default_count(on_cores, on_machine);
  invalidate_plans();
}

}  // namespace reel
