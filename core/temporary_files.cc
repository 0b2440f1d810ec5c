#include "reel/core/temporary_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <fstream>
#include <memory>
#include <random>

#include "reel/core/fail.h"

namespace reel {
namespace {

constexpr std::string_view prefix = ".reel-", suffix = ".tmp";

// Another machine's locks may not be seen here, so its files must also have lain untouched for this long.
constexpr time_t patience_seconds = 3600;

// Each search reads about this much of the folder's list for each save since the last.
constexpr off_t folder_bytes_per_save = 8 << 10;

// The same for all the processes and containers that share this running kernel, and so its locks.
std::string own_prefix() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return message("{}{}-", prefix, boot);
}

bool is_temporary(std::string_view name) {
  return name.starts_with(prefix) && name.ends_with(suffix) &&
         name.find_first_not_of("0123456789abcdef-", prefix.size()) == name.size() - suffix.size();
}

void remove_if_abandoned(int folder, const char* name) {
  const int file = ::openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return;
  const bool is_free = ::flock(file, LOCK_SH | LOCK_NB) == 0;
  if (struct stat status{}; (is_free || errno != EWOULDBLOCK) && ::fstat(file, &status) == 0) {
    const bool is_stale = std::time(nullptr) - status.st_mtime > patience_seconds;
    if (is_stale || (is_free && std::string_view(name).starts_with(own_prefix()))) ::unlinkat(folder, name, 0);
  }
  ::close(file);
}

}  // namespace

std::filesystem::path temporary_path(const std::filesystem::path& folder) {
  std::random_device random;
  return folder / message("{}{:08x}{:08x}{}", own_prefix(), random(), random(), suffix);
}

bool try_to_lock(int descriptor) {
  // On a file system without locks, only its age marks a file as abandoned.
  return ::flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void remove_abandoned_files(const std::filesystem::path& folder) {
  static constinit std::atomic<int64_t> calls = 0;
  struct stat status{};
  if (::stat(folder.c_str(), &status) != 0 || calls++ % (1 + status.st_size / folder_bytes_per_save) != 0) return;
  const std::unique_ptr<DIR, decltype([](DIR* opened) { ::closedir(opened); })> list(::opendir(folder.c_str()));
  if (!list) return;
  while (const dirent* entry = ::readdir(list.get())) {
    if (is_temporary(entry->d_name)) remove_if_abandoned(::dirfd(list.get()), entry->d_name);
  }
}

}  // namespace reel
