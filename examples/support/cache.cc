#include "examples/support/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "reel/core/error.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

// The folder for downloads, beside the cached folder. One process at a time locks it, and removes it when done.
class Staging {
 public:
  Staging(const fs::path& cached, bool waits)
      : folder_(folder_for(cached)),
        lock_(open((cached.string() + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)),
        is_held_(lock_ >= 0 && flock(lock_, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  ~Staging() {
    if (std::error_code ignored; is_held_) fs::remove_all(folder_, ignored);
    if (lock_ >= 0) close(lock_);
  }

  static fs::path folder_for(const fs::path& cached) { return cached.string() + ".partial"; }

  bool is_held() const { return is_held_; }

 private:
  fs::path folder_;
  int lock_;
  bool is_held_;
};

}  // namespace

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<fs::path> user_cache_folder() {
  if (const auto folder = environment_variable("XDG_CACHE_HOME")) return *folder;
  if (const auto folder = environment_variable("HOME")) return fs::path(*folder) / ".cache";
  return std::nullopt;
}

std::optional<std::string> fault_of(const fs::path& folder, const FolderCheck& check) try {
  check(folder);
  return std::nullopt;
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  return error.what();
}

void fill_cache(const fs::path& cached, const FolderCheck& check, const Download& download) {
  const fs::path scratch = Staging::folder_for(cached);
  if (fs::exists(scratch)) const Staging cleaner(cached, /*waits=*/false);
  if (!fault_of(cached, check)) return;

  fs::create_directories(cached.parent_path());
  const Staging staging(cached, /*waits=*/true);
  if (!staging.is_held()) throw std::system_error(errno, std::generic_category(), "cannot lock " + cached.string());
  const std::optional<std::string> fault = fault_of(cached, check);
  if (!fault) return;  // The process that held the lock has filled it.
  if (fs::exists(cached)) fmt::print(stderr, "The cached copy cannot be used: {}\n", *fault);
  const fs::path fetched = download(scratch);
  fs::remove_all(cached);
  fs::rename(fetched, cached);
}

void empty_folder(const fs::path& folder) {
  fs::remove_all(folder);
  fs::create_directory(folder);
}

}  // namespace reel::examples
