#include "reel/io/file/room.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/core/memory.h"
#include "reel/io/bytes.h"

namespace reel::io {
namespace {

namespace fs = std::filesystem;

// Smaller sizes are not checked, since reading /proc would take longer than loading them.
constexpr uint64_t always_fits = 16 << 20;

uint64_t left_of(uint64_t total, uint64_t used) { return total - std::min(total, used); }

// The number that follows `name` at the start of a line of the file.
std::optional<uint64_t> figure_in(const fs::path& file, std::string_view name) {
  std::ifstream lines(file);
  for (std::string word; lines >> word; lines.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (uint64_t value = 0; word == name && lines >> value) return value;
  }
  return {};
}

uint64_t room_in(const fs::path& group, bool is_version_1) {
  uint64_t limit = 0;
  if (!(std::ifstream(group / (is_version_1 ? "memory.limit_in_bytes" : "memory.max")) >> limit)) return INT64_MAX;
  return left_of(limit, figure_in(group / "memory.stat", is_version_1 ? "total_rss" : "anon").value_or(0));
}

// A control group is also bound by the limits of all its ancestors.
uint64_t room_in_groups(const fs::path& root) {
  uint64_t least = INT64_MAX;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const bool is_version_1 = line.find(":memory:/") != std::string::npos;
    if (!is_version_1 && !line.starts_with("0::/")) continue;
    fs::path group = root / (is_version_1 ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
    for (const fs::path& name : fs::path("./" + line.substr(line.find('/') + 1))) {
      least = std::min(least, room_in(group /= name, is_version_1));
    }
  }
  return least;
}

}  // namespace

uint64_t free_host_memory(const fs::path& root) {
  const auto bytes = [&](std::string_view name) { return 1024 * figure_in(root / "proc/meminfo", name).value_or(0); };
  const uint64_t total = bytes("MemTotal:");
  const uint64_t in_machine = total > 0 ? left_of(total, bytes("AnonPages:") + bytes("Shmem:")) : INT64_MAX;
  return std::min(in_machine, room_in_groups(root)) + bytes("SwapFree:");
}

void require_room(uint64_t bytes, Device device) {
  if (bytes <= always_fits) return;
  const auto room = [&] {
    return device == Device::cpu() ? free_host_memory()
                                   : left_of(backend_for(device).capacity(), memory::stats(device).bytes_in_use);
  };
  if (bytes <= room()) return;
  memory::release_cache(device);
  if (const uint64_t free = room(); bytes > free) {
    throw OutOfMemory(message("it needs at least {} bytes of memory on {}, and only {} are free", bytes, device, free));
  }
}

}  // namespace reel::io
