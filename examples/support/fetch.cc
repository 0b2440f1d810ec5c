#include "examples/support/fetch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "examples/support/program.h"
#include "reel/core/error.h"

namespace reel::examples {

namespace fs = std::filesystem;

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<fs::path> user_cache_folder() {
  if (const auto folder = environment_variable("XDG_CACHE_HOME")) return *folder;
  if (const auto folder = environment_variable("HOME")) return fs::path(*folder) / ".cache";
  return std::nullopt;
}

std::string run_checked(const std::vector<std::string>& arguments, const fs::path& folder) {
  auto [status, output] = run_program(arguments, folder);
  if (status == 0) return output;
  if (status == 127) throw Error(arguments[0] + " is not installed");
  output.erase(output.find_last_not_of("\r\n ") + 1);
  throw Error(fmt::format("{} failed with status {}: {}", arguments[0], status, output.substr(output.rfind('\n') + 1)));
}

void fetch_file(const std::string& url, const fs::path& folder, const std::string& name) {
  run_checked({"curl", "--fail", "--silent", "--show-error", "--location", "--globoff", "--connect-timeout", "20",
               "--speed-time", "60", "--output", name, url},
              folder);
}

Staging::Staging(const fs::path& cached) : cached_(cached), folder_(cached.string() + ".partial") {
  fs::create_directories(cached.parent_path());
  const std::string lock_path = cached.string() + ".lock";
  lock_ = open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_ < 0 || flock(lock_, LOCK_EX) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot lock " + lock_path);
  }
}

Staging::~Staging() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
  close(lock_);
}

const fs::path& Staging::empty_folder() const {
  fs::remove_all(folder_);
  fs::create_directory(folder_);
  return folder_;
}

void Staging::commit(const fs::path& fetched) const {
  fs::remove_all(cached_);
  fs::rename(fetched, cached_);
}

}  // namespace reel::examples
