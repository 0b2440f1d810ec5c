// The IDX file format, in which MNIST and its relatives are published.
#pragma once

#include <filesystem>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::io {

/// Loads the array in an IDX file, with the file's own dtype: u8, i8, i16, i32, f32 or f64. The file may be gzipped,
/// whatever its name. A file that holds more or less than its header says is refused before any memory is allocated.
Tensor load_idx(const std::filesystem::path& path);

}  // namespace reel::io

#pragma GCC visibility pop
