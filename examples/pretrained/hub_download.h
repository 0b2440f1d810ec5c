// Downloads a model's files from the Hugging Face Hub, or from a mirror of it.
#pragma once

#include <filesystem>
#include <string>

#include "examples/pretrained/hub.h"

namespace reel::examples {

/// Throws unless the file is sound by the format that its extension names.
void check_model_file(const std::filesystem::path& file);

/// Fills the folder with the first set of files that can be had and with the `extras` that exist, all of one revision.
/// Each is checked by its format and against the Hub's checksum, and the whole by `check`.
void download_model(const std::string& name, const FileSets& needed, const std::vector<std::string>& extras,
                    const FolderCheck& check, const std::filesystem::path& folder);

}  // namespace reel::examples
