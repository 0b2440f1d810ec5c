// Compiled kernels, kept between runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace reel::cuda {

/// FNV-1a, which is the same in every run.
uint64_t digest(std::string_view bytes);

/// Any number of processes may share a folder, and anyone may delete it at any time. No method throws. A damaged entry
/// counts as missing, and if the folder cannot be written, the cache stays empty.
class DiskCache {
 public:
  /// Uses kernels/ in $REEL_CACHE, or else reel/kernels/ in the user's cache folder.
  DiskCache();
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path file_for(std::string_view key) const;

  std::filesystem::path folder_;  // Empty if the user has no cache folder.
};

}  // namespace reel::cuda
