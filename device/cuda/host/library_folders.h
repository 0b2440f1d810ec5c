// Where NVIDIA's libraries may be, if the dynamic linker does not find them.
#pragma once

#include <filesystem>
#include <vector>

namespace reel::cuda {

/// The folders that exist, in the order in which they are searched. docs/gpu.md lists them.
std::vector<std::filesystem::path> library_folders();

}  // namespace reel::cuda
