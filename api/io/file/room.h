// Whether what a file holds will fit in memory. Linux promises any amount, and then kills the process that uses it.
#pragma once

#include <cstdint>
#include <filesystem>

#include "reel/core/device.h"

namespace reel::io {

/// No deflate stream unpacks to more than this many times its size.
inline constexpr uint64_t max_deflate_ratio = 1032;

/// The memory and swap that no program holds, within the limits of this process's control groups. Cached files count as
/// free. `root` is where /proc and /sys are.
uint64_t free_host_memory(const std::filesystem::path& root = "/");

/// Throws OutOfMemory if the device cannot take so many more bytes.
void require_room(uint64_t bytes, Device device = Device::cpu());

}  // namespace reel::io
