// A model of the Llama family in a folder, as the transformers library saves it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "examples/models/llama.h"
#include "examples/text/tokenizer.h"

namespace reel::examples {

/// How a model is held in memory.
struct WeightFormat {
  /// Of the activations, and of the weights that are not quantized. The default is the files' dtype, and f32 for a
  /// quantized model.
  std::optional<DType> dtype = {};
  std::optional<QuantizeOptions> quantization = {};
};

class LlamaFolder {
 public:
  /// Finds or downloads the model, and reads all but its weights.
  explicit LlamaFolder(const std::string& name_or_folder);

  /// A model of `config` with the folder's weights.
  Llama load_model(const WeightFormat& format = {}) const;

  /// Saves the model in another format, in the existing folder `output`. Only this class reads a quantized one.
  void save_converted(const WeightFormat& format, const std::filesystem::path& output) const;

  std::filesystem::path path;
  Tokenizer tokenizer;
  LlamaConfig config;
  std::optional<QuantizeOptions> quantization;  ///< Of the files.
  std::optional<int64_t> start_token;           ///< The token that a document starts with.
  std::vector<int64_t> end_tokens;              ///< The tokens that end a document or a reply.
};

}  // namespace reel::examples
