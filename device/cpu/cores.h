// How many cores this process may use.
#pragma once

#include <filesystem>
#include <optional>

namespace reel::cpu {

/// Returns the CPU quota of the process's cgroups, in cores, if they set one. /proc and /sys are read from under
/// `root`.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// Divides the default thread count between processes. `on_cores` processes run on this process's cores, and
/// `on_machine` processes share its quota. A thread count that the user has set is left alone.
void share_cores(int on_cores, int on_machine);

}  // namespace reel::cpu
