// Finds a published model on this machine, or else downloads it from the Hugging Face Hub.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "examples/support/cache.h"

namespace reel::examples {

/// Lists of files, any one of which makes a whole model. They are tried in order.
using FileSets = std::vector<std::vector<std::string>>;

/// The folder of the model called `name`, such as "openai-community/gpt2": the one in Hugging Face's own cache, if that
/// is sound, and otherwise assets/reel/NAME under HF_HOME, which a download from HF_ENDPOINT fills unless it is sound.
/// `check` looks for any damage that the files' formats do not show.
std::filesystem::path find_published_model(const std::string& name, const FileSets& needed,
                                           const FolderCheck& check = {});

/// The user's folder `name_or_folder` if there is one, and otherwise the published model of that name.
std::filesystem::path find_model(const std::string& name_or_folder, const FileSets& needed,
                                 const FolderCheck& check = {});

/// Makes the folder in which `files` are to be saved, and throws unless that will work and lose nothing unasked.
void prepare_model_folder(const std::filesystem::path& folder, const std::vector<std::string>& files, bool overwrite);

}  // namespace reel::examples
