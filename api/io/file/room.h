// Measures how much memory is free, for `require_room` in bytes.h.
#pragma once

#include <cstdint>
#include <filesystem>

namespace reel::io {

/// No deflate stream unpacks to more than this many times its size.
inline constexpr uint64_t max_deflate_ratio = 1032;

/// The bytes of memory and swap that no program holds, within the limits of this process's control groups. The page
/// cache counts as free. `root` is the folder that holds /proc and /sys.
uint64_t free_host_memory(const std::filesystem::path& root = "/");

}  // namespace reel::io
