// Saving a language model in a folder, as the transformers library does.
#pragma once

#include <filesystem>

#include "examples/pretrained/json_file.h"
#include "reel/state.h"

namespace reel::examples {

/// Throws unless `save_language_model` can write to `output`, and may replace what is there.
void prepare_language_model_folder(const std::filesystem::path& output, bool overwrite);

/// Saves the weights, and `config` with `dtype` set in it. The tokeniser's files are copied from `source`.
void save_language_model(const StateDict& weights, DType dtype, JsonFile& config, const std::filesystem::path& source,
                         const std::filesystem::path& output);

}  // namespace reel::examples
