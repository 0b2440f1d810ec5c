// A file of TensorBoard's records, each with its length and checksums.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string_view>

namespace reel::monitor {

class EventFile {
 public:
  /// Makes the folder, and in it a file that did not exist.
  explicit EventFile(const std::filesystem::path& folder);
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  ~EventFile();

  /// Writes the whole record, or else throws and leaves none of it.
  void append(std::string_view payload);
  void sync() const;

  const std::filesystem::path& path() const { return path_; }

 private:
  [[noreturn]] void throw_error(int code) const;

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::mutex mutex_;
  int64_t size_ = 0;
};

}  // namespace reel::monitor
