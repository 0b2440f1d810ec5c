// NumPy's files: .npy for one array, and .npz for several. docs/files.md has the limits.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reel/state.h"

#pragma GCC visibility push(default)

namespace reel::io {

/// The array, on the default device, from either byte order and either order of the axes. uint16 widens to i32, and
/// uint32 and uint64 load as i64. Objects, text, complex numbers, dates and records are refused.
Tensor load_npy(const std::filesystem::path& path);

/// Writes a tensor of any layout and device, and any dtype but bf16, which NumPy lacks. An earlier file stays whole
/// until the new one is.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

/// All arrays of an archive, stored or deflated; or only those with the given names.
StateDict load_npz(const std::filesystem::path& path);
StateDict load_npz(const std::filesystem::path& path, const std::vector<std::string>& names);

struct NpzOptions {
  /// Whether to deflate, as `numpy.savez_compressed` does.
  bool compress = false;
};

/// Writes each tensor as save_npy does, into one archive.
void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options = {});

}  // namespace reel::io

#pragma GCC visibility pop
