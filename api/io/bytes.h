// Saving a file of your own, such as a model's settings, as safely as Reel saves its own.
#pragma once

#include <filesystem>
#include <string_view>

#pragma GCC visibility push(default)

namespace reel::io {

/// Makes `bytes` the contents of the file. An earlier file stays whole until the new one is.
void save_bytes(const std::filesystem::path& path, std::string_view bytes);

}  // namespace reel::io

#pragma GCC visibility pop
