// Compiled kernels, kept between runs.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace reel::cuda {

/// FNV-1a, which is the same in every run.
uint64_t digest(std::string_view bytes);

/// Any number of processes may share a folder, and anyone may delete it at any time. No method throws. A damaged entry
/// counts as missing, and if the folder cannot be written, the cache stays empty. Above its size limit, the
/// cache drops the entries that were used longest ago.
class DiskCache {
 public:
  static constexpr uintmax_t usual_limit = 256 << 20;

  /// Uses kernels/ in $REEL_CACHE, or else reel/kernels/ in the user's cache folder.
  DiskCache();
  explicit DiskCache(std::filesystem::path folder, uintmax_t limit = usual_limit)
      : folder_(std::move(folder)), limit_(limit) {}

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path file_for(std::string_view key) const;
  void trim() const;

  std::filesystem::path folder_;  // Empty if the user has no cache folder.
  uintmax_t limit_ = usual_limit;
  mutable std::atomic<uintmax_t> room_ = 0;  // The bytes that may be stored before the folder is measured again.
};

}  // namespace reel::cuda
