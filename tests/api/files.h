// Files in tests: a folder to put them in, their contents, and the bytes of numbers and of the IDX and gzip formats.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace reel::testing {

/// A new folder, which is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

  /// Writes a file, and any folders that lead to it, and returns its full path.
  std::filesystem::path write(const std::filesystem::path& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

/// The bytes of a file, or none if it cannot be read.
std::string contents_of(const std::filesystem::path& path);

/// The bytes of numbers, as they lie in memory.
template <class... T>
std::string raw(T... values) {
  return (std::string(reinterpret_cast<const char*>(&values), sizeof values) + ...);
}

/// The header of an IDX file whose elements have the given type code.
std::string idx_header(uint8_t type, const std::vector<uint32_t>& sizes);

std::string gzipped(std::string bytes);

}  // namespace reel::testing
