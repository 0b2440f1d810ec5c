// An entry has four parts: a line with the digest of the rest, a line with the length of the key, the key, and the
// value. It is written as a draft and then renamed, so a reader never sees half an entry. If a writer is killed, the
// next writer reuses its draft.
#include "reel/device/cuda/jit/disk_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <tuple>
#include <vector>

#include "reel/core/fail.h"

namespace reel::cuda {
namespace {

constexpr uintmax_t largest_entry = 64 << 20;

std::filesystem::path default_folder() {
  for (const auto& [variable, below] :
       {std::pair{"REEL_CACHE", "kernels"}, {"XDG_CACHE_HOME", "reel/kernels"}, {"HOME", ".cache/reel/kernels"}}) {
    if (const char* folder = getenv(variable); folder && *folder != 0) return std::filesystem::path(folder) / below;
  }
  return {};
}

std::string digest_line(std::string_view rest) { return message("{:016x}\n", digest(rest)); }

std::string key_lines(std::string_view key) { return message("{}\n{}", key.size(), key); }

// Locks the open draft. Returns false if another process is writing it, or has renamed it.
bool claim(int descriptor, const std::string& draft) {
  struct stat opened{}, named{};
  return (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) && fstat(descriptor, &opened) == 0 &&
         stat(draft.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

// Whether a file is an entry or a draft, and so may be deleted.
bool is_own(const std::filesystem::path& file) {
  const std::string stem = file.stem();
  return stem.size() == 16 && stem.find_first_not_of("0123456789abcdef") == std::string::npos &&
         (file.extension().empty() || file.extension() == ".draft");
}

}  // namespace

uint64_t digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

DiskCache::DiskCache() : folder_(default_folder()) {}

std::filesystem::path DiskCache::file_for(std::string_view key) const {
  return folder_ / message("{:016x}", digest(key));
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file_for(key), error);
  const size_t start = digest_line("").size();
  if (error || size < start || size > largest_entry) return std::nullopt;
  std::string entry(size, 0);
  std::ifstream(file_for(key), std::ios::binary).read(entry.data(), std::ssize(entry));
  const std::string_view rest = std::string_view(entry).substr(start);
  const std::string expected = key_lines(key);
  if (!entry.starts_with(digest_line(rest)) || !rest.starts_with(expected)) return std::nullopt;
  utimensat(AT_FDCWD, file_for(key).c_str(), nullptr, 0);  // The time of its last change is that of its last use.
  return std::string(rest.substr(expected.size()));
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  const std::string rest = key_lines(key).append(value);
  const std::string entry = digest_line(rest) + rest, draft = file_for(key).string() + ".draft";
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (descriptor < 0) return;
  if (claim(descriptor, draft)) {
    const bool written =
        ftruncate(descriptor, 0) == 0 && write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
    if (written) std::filesystem::rename(draft, file_for(key), error);
    if (!written || error) std::filesystem::remove(draft, error);
  }
  close(descriptor);
  if (room_.fetch_sub(entry.size()) < entry.size()) trim();
}

// Listing the folder is slow, so a process does it for its first entry, and then for each eighth of the limit.
void DiskCache::trim() const {
  room_ = limit_ / 8;
  std::vector<std::tuple<std::filesystem::file_time_type, uintmax_t, std::filesystem::path>> entries;
  uintmax_t total = 0;
  std::error_code error, ignored;
  for (std::filesystem::directory_iterator file(folder_, error), end; !error && file != end; file.increment(error)) {
    std::error_code gone;
    const uintmax_t bytes = file->file_size(gone);
    if (gone || !is_own(file->path())) continue;
    entries.emplace_back(file->last_write_time(ignored), bytes, file->path());
    total += bytes;
  }
  std::ranges::sort(entries);
  for (const auto& [time, bytes, file] : entries) {
    if (total <= limit_ - limit_ / 8) break;
    std::filesystem::remove(file, ignored);
    total -= bytes;
  }
}

}  // namespace reel::cuda
