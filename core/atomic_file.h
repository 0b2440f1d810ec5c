// Writing a file so that its path holds either the earlier file or the new one, whole, whatever happens meanwhile.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace reel {

/// Writes to a temporary file in the folder of `path`, of which nothing stays unless `commit` succeeds. A symbolic link
/// is followed, and an earlier file passes on its permissions. An error says what the system refused; the caller adds
/// the file's name.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Appends, with no buffer of its own.
  void write(std::span<const std::byte> bytes) const;

  /// Waits until the bytes are on the disk, and puts them in the place of the earlier file.
  void commit();

 private:
  bool open_unnamed();
  void open_named();
  void give_name();

  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty while the file has no such name.
  int descriptor_ = -1;
};

}  // namespace reel
