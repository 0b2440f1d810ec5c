// A whole safetensors file. An error says what is wrong; the caller adds the file's name.
#pragma once

#include <filesystem>
#include <functional>

#include "reel/io/file/contents.h"
#include "reel/io/file/input_file.h"
#include "reel/io/safetensors/header.h"

namespace reel::io::safetensors {

class File {
 public:
  explicit File(const std::filesystem::path& path);

  const Metadata& metadata() const { return header_.metadata; }
  const std::vector<Entry>& entries() const { return header_.entries; }

  /// Checks every entry against the file, and then makes the tensors: all, or those whose names are `wanted`.
  StateDict tensors(Device device, const SafetensorsOptions& options,
                    const std::function<bool(const std::string&)>& wanted = {}) const;

 private:
  InputFile file_;
  Header header_;  // With its entries in the order of their data.
  uint64_t data_start_ = 0;
};

void write(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata);

}  // namespace reel::io::safetensors
