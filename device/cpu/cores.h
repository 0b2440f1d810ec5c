// How much of the machine this process has.
#pragma once

#include <filesystem>
#include <optional>

namespace reel::cpu {

/// The cores' worth of time that the process's control groups allow it, if they set a limit. The files of /proc and
/// /sys are looked for under `root`.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

/// Divides the default thread count between processes, of which `on_cores` run on this one's cores and `on_machine`
/// share its quota. A count that the user has chosen stays.
void share_cores(int on_cores, int on_machine);

}  // namespace reel::cpu
