#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "reel/device/cpu/cores.h"

namespace reel::cpu {
namespace {

namespace fs = std::filesystem;

// Version 2 has both numbers in one file, and "max" for no limit. Version 1 has two files, and -1.
std::optional<double> quota_in(const fs::path& group) {
  double quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

bool lists_cpu(const std::string& names) { return ("," + names + ",").find(",cpu,") != std::string::npos; }

// The path of the process's group for the CPU, by the type of the file system that it is in.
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

// The list of mounts has a backslash and three octal digits for a space or a backslash.
fs::path unescaped(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    path.replace(at, 4, 1, static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return path;
}

}  // namespace

std::optional<double> cpu_quota(const fs::path& root) {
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

}  // namespace reel::cpu
