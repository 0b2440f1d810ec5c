// Reads a model's tokeniser, as the transformers library saves it.
#pragma once

#include <filesystem>

#include "examples/text/tokenizer.h"

namespace reel::examples {

/// Reads the folder's tokenizer.json, or else GPT-2's vocab.json and merges.txt. A stage or an option that Tokenizer
/// lacks is an error that names it.
Tokenizer read_tokenizer(const std::filesystem::path& folder);

}  // namespace reel::examples
