// NumPy's files: .npy for one array, and .npz for several. docs/files.md has the limits.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reel/state.h"

#pragma GCC visibility push(default)

namespace reel::io {

/// Loads an array onto the default device, with the file's dtype. Both byte orders and both C and Fortran order are
/// read. Objects, text, complex numbers, dates and records are refused.
Tensor load_npy(const std::filesystem::path& path);

/// Saves a tensor of any layout and device. NumPy has no bf16, so that dtype is an error. The save is atomic: an
/// existing file is replaced only once the new file is complete.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Loads all the arrays of an archive, which may be compressed.
StateDict load_npz(const std::filesystem::path& path);

/// Loads only the arrays with the given names.
StateDict load_npz(const std::filesystem::path& path, const std::vector<std::string>& names);

struct NpzOptions {
  /// Whether to compress the arrays, as `numpy.savez_compressed` does.
  bool compress = false;
};

/// Saves the tensors in one archive, each as `save_npy` would.
void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options = {});

}  // namespace reel::io

#pragma GCC visibility pop
