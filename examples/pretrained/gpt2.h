// GPT-2 in a folder, as the transformers library saves and loads it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "examples/models/gpt.h"
#include "examples/text/tokenizer.h"

namespace reel::examples {

class Gpt2Folder {
 public:
  /// Finds or downloads the model, and reads all but its weights.
  explicit Gpt2Folder(const std::string& name_or_folder);

  /// A model of `config` with the folder's weights.
  Gpt load_model() const;

  /// Writes a copy of this folder with the weights of `model`.
  void save_model(const Gpt& model, const std::filesystem::path& output) const;

  std::filesystem::path path;
  Tokenizer tokenizer;
  GptConfig config;
  std::optional<int64_t> end_of_text;  ///< The token that stands between documents.
};

}  // namespace reel::examples
