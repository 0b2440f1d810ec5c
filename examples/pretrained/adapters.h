// LoRA adapters in a folder, as the PEFT library saves and loads them.
#pragma once

#include <filesystem>
#include <string>

#include "examples/models/llama.h"

namespace reel::examples {

/// Throws unless `save_adapters` can write to `folder`, and may replace what is there.
void prepare_adapter_folder(const std::filesystem::path& folder, bool overwrite);

/// Saves the adapters of `model`, which were added with `options` to the model called `base_model`.
void save_adapters(const Llama& model, const LoraOptions& options, const std::string& base_model,
                   const std::filesystem::path& folder);

/// Adds the folder's adapters to a model that has none.
void load_adapters(Llama& model, const std::filesystem::path& folder);

}  // namespace reel::examples
