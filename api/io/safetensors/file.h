// A whole safetensors file. An error says what is wrong; the caller adds the file's name.
#pragma once

#include <filesystem>

#include "reel/io/file/contents.h"
#include "reel/io/safetensors/header.h"

namespace reel::io::safetensors {

class File {
 public:
  explicit File(const std::filesystem::path& path);

  const Metadata& metadata() const { return header_.metadata; }

  /// Checks every entry against the file, and then makes the tensors.
  StateDict tensors(Device device, bool may_share_pages) const;

 private:
  Contents contents_;
  Header header_;  // With its entries in the order of their data.
  std::string_view data_;
};

void write(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata);

}  // namespace reel::io::safetensors
