// A file that is being loaded. An error says what is wrong; the caller adds the file's name.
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
  /// A folder, a pipe or a device is an error.
  explicit InputFile(const std::filesystem::path& path);

  /// As it was when the file was opened.
  uint64_t size() const { return status_.st_size; }

  /// Fills `bytes` from a range that lies within `size()`.
  void read(uint64_t offset, std::span<std::byte> bytes) const;

  /// The bytes from `offset` on, up to `most` of them.
  std::string text(uint64_t offset = 0, uint64_t most = UINT64_MAX) const;

  /// All of a file that is not empty, as read-only pages that follow whatever is written to it.
  std::shared_ptr<const std::byte> map() const;

  /// Throws if the file has been written to since it was opened: what was read may then mix two versions.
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
