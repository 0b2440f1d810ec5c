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
  /// Whether tensors on the CPU share the file's pages, so that only what is used is read. The file can then be
  /// deleted, or replaced as Reel's own saves replace it, but nothing may write into it while they live, as `cp` does.
  /// Variables and other devices always take copies.
  bool memory_map = false;
};

/// The tensors of a file, on the default device. U16 widens to i32, and U32 and U64 load as i64. The whole header is
/// checked before any tensor is made.
StateDict load_safetensors(const std::filesystem::path& path, const SafetensorsOptions& options = {});

/// Only the metadata, which may be empty.
Metadata load_safetensors_metadata(const std::filesystem::path& path);

/// Writes tensors of any layout and device. An earlier file stays whole until the new one is. All text must be UTF-8.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata = {});

}  // namespace reel::io

#pragma GCC visibility pop
