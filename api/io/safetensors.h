// The safetensors format, in which Python's libraries exchange weights. docs/files.md has the limits.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "reel/state.h"

#pragma GCC visibility push(default)

namespace reel::io {

/// Text that a file holds beside its tensors.
using Metadata = std::map<std::string, std::string>;

struct SafetensorsOptions {
  /// Whether CPU tensors map the file instead of copying it, so that only the pages in use are read. While they live,
  /// the file may be deleted, or replaced by one of Reel's saves. Nothing may write into the file itself, as `cp` does.
  /// Variables, and tensors on other devices, always take copies.
  bool memory_map = false;
};

/// Loads the tensors of a file onto the default device, with the file's dtypes. The whole header is checked before any
/// tensor is made.
StateDict load_safetensors(const std::filesystem::path& path, const SafetensorsOptions& options = {});

/// Loads only the file's metadata, which may be empty.
Metadata load_safetensors_metadata(const std::filesystem::path& path);

/// Saves tensors of any layout and device. Names and metadata must be UTF-8. The save is atomic: an existing file is
/// replaced only once the new file is complete.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata = {});

}  // namespace reel::io

#pragma GCC visibility pop
