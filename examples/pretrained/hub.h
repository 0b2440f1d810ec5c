// Finds a published model on this machine, or else downloads it from the Hugging Face Hub.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "examples/support/cache.h"

namespace reel::examples {

/// Lists of files, any one of which makes a whole model. They are tried in order. An index of shards stands for its
/// shards too.
using FileSets = std::vector<std::vector<std::string>>;

/// The files that model.safetensors.index.json names, which are beside it. Any other file has none.
std::vector<std::string> shards_of(const std::filesystem::path& file);

/// Returns the folder of the model called `name`, such as "openai-community/gpt2". An undamaged copy in Hugging Face's
/// own cache is used first. Otherwise the folder is assets/reel/NAME under HF_HOME, which is downloaded from
/// HF_ENDPOINT if it is missing or damaged.
/// `check` looks for any damage that the files' formats do not show. Each of `extras` is downloaded too, if the model
/// has it.
std::filesystem::path find_published_model(const std::string& name, const FileSets& needed,
                                           const FolderCheck& check = {}, const std::vector<std::string>& extras = {});

/// The user's folder `name_or_folder` if there is one, and otherwise the published model of that name.
std::filesystem::path find_model(const std::string& name_or_folder, const FileSets& needed,
                                 const FolderCheck& check = {}, const std::vector<std::string>& extras = {});

/// Makes the folder in which `files` are to be saved, and throws if saving would fail or overwrite files unasked.
void prepare_model_folder(const std::filesystem::path& folder, const std::vector<std::string>& files, bool overwrite);

}  // namespace reel::examples
