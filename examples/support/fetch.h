// What the downloads of data sets and of models share.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace reel::examples {

/// An empty variable counts as unset, as in the XDG specification.
std::optional<std::string> environment_variable(const char* name);

/// XDG_CACHE_HOME, or else ~/.cache, if either is known.
std::optional<std::filesystem::path> user_cache_folder();

/// Runs a program in `folder`. Returns what it printed, or throws with its last line.
std::string run_checked(const std::vector<std::string>& arguments, const std::filesystem::path& folder);

/// Downloads `url` to `name` in `folder`, with curl.
void fetch_file(const std::string& url, const std::filesystem::path& folder, const std::string& name);

/// A place for downloads beside the cached folder. It is one process's at a time, and is emptied however that ends.
class Staging {
 public:
  explicit Staging(const std::filesystem::path& cached);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  const std::filesystem::path& empty_folder() const;

  /// Makes `fetched`, which lies in that place, the cached folder.
  void commit(const std::filesystem::path& fetched) const;

 private:
  std::filesystem::path cached_;
  std::filesystem::path folder_;
  int lock_ = -1;
};

}  // namespace reel::examples
