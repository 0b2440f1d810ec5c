// Reads and writes a safetensors file, for `load_safetensors` and for checkpoints. Errors say only what is wrong, and
// the caller adds the file's name.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "reel/io/file/input_file.h"
#include "reel/io/safetensors.h"

namespace reel::io::safetensors {

/// What the JSON header says about one tensor. It has not yet been checked against the file's data.
struct Entry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<Shape> shape;
  std::optional<Shape> data_offsets;
};

struct Header {
  std::vector<Entry> entries;
  Metadata metadata;
};

class File {
 public:
  explicit File(const std::filesystem::path& path);

  const Metadata& metadata() const { return header_.metadata; }
  const std::vector<Entry>& entries() const { return header_.entries; }

  /// Checks every entry against the file, and then loads the tensors. If `wanted` is given, it selects them by name.
  StateDict tensors(Device device, const SafetensorsOptions& options,
                    const std::function<bool(const std::string&)>& wanted = {}) const;

 private:
  InputFile file_;
  Header header_;  // Its entries are sorted by offset.
  uint64_t data_start_ = 0;
};

void write(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata);

}  // namespace reel::io::safetensors
