// A file that is open for loading. Its errors say only what is wrong, and the caller adds the file's name.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace reel::io {

class InputFile {
 public:
  /// Throws if the path is a folder, a pipe or a device.
  explicit InputFile(const std::filesystem::path& path);

  /// The size in bytes when the file was opened.
  uint64_t size() const { return status_.st_size; }

  /// Fills `bytes` from a range that lies within `size()`.
  void read(uint64_t offset, std::span<std::byte> bytes) const;

  /// Returns at most `most` bytes, starting at `offset`.
  std::string text(uint64_t offset = 0, uint64_t most = UINT64_MAX) const;

  /// Maps the whole file, which must not be empty, read-only. Later writes to the file show through the mapping.
  std::shared_ptr<const std::byte> map() const;

  /// Throws if the file has been written to since it was opened, as the bytes read may then mix two versions.
  void require_unchanged() const;

 private:
  struct Descriptor {
    explicit Descriptor(int opened) : number(opened) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number;
  };

  Descriptor descriptor_;
  struct stat status_{};
};

[[noreturn]] void fail_with_errno();

}  // namespace reel::io
