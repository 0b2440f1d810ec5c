#include "examples/pretrained/gpt2.h"

#include <fmt/format.h>

#include "examples/pretrained/hub.h"
#include "examples/pretrained/json_file.h"
#include "examples/pretrained/saved_model.h"
#include "examples/pretrained/tokenizer_files.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

void check_merges(const fs::path& folder) {
  if (!fs::exists(folder / "tokenizer.json")) read_tokenizer(folder);
}

GptConfig read_config(const JsonFile& file) {
  file.require_if_present("/model_type", R"("gpt2")");
  const GptConfig config{.vocabulary = file.get_count("/vocab_size"),
                         .context = file.get_count("/n_positions"),
                         .width = file.get_count("/n_embd"),
                         .heads = file.get_count("/n_head"),
                         .layers = file.get_count("/n_layer", 1000),
                         .dropout = file.get("/resid_pdrop", 0.1)};
  if (config.width % config.heads != 0) file.reject("/n_head", "which does not divide n_embd");
  if (file.get<std::string>("/activation_function", "") != "gelu_pytorch_tanh") {
    file.require_if_present("/activation_function", R"("gelu_new")");
  }
  file.require_if_present("/n_inner", std::to_string(4 * config.width));
  file.require_if_present("/layer_norm_epsilon", "1e-5");
  file.require_if_present("/scale_attn_weights", "true");
  file.require_if_present("/scale_attn_by_inverse_layer_idx", "false");
  file.require_if_present("/tie_word_embeddings", "true");
  return config;
}

// Some files have a prefix, and older ones hold each layer's causal mask.
StateDict read_weights(const fs::path& path) {
  constexpr std::string_view prefix = "transformer.";
  StateDict weights;
  for (const auto& [name, value] : io::load_safetensors(path)) {
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias")) continue;
    weights[name.substr(name.starts_with(prefix) ? prefix.size() : 0)] = value;
  }
  return weights;
}

}  // namespace

Gpt2Folder::Gpt2Folder(const std::string& name_or_folder)
    : path(find_model(name_or_folder,
                      {{"config.json", "tokenizer.json", "model.safetensors"},
                       {"config.json", "vocab.json", "merges.txt", "model.safetensors"}},
                      check_merges)),
      tokenizer(read_tokenizer(path)) {
  const JsonFile file(path / "config.json");
  config = read_config(file);
  if (tokenizer.size() > config.vocabulary) {
    file.reject("/vocab_size", fmt::format("but the tokeniser has {} tokens", tokenizer.size()));
  }
  if (const auto end = file.get<int64_t>("/eos_token_id", -1); end >= 0 && end < config.vocabulary) end_of_text = end;
}

Gpt Gpt2Folder::load_model() const {
  const fs::path file = path / "model.safetensors";
  const StateDict weights = read_weights(file);
  // Checked before the model is built, since a wrong config could make the model huge.
  const Shape table{config.vocabulary, config.width};
  if (const auto found = weights.find("wte.weight"); found != weights.end() && found->second.shape() != table) {
    throw Error(fmt::format("'{}': wte.weight is {}, but config.json makes it [{}, {}]", file.string(),
                            found->second.spec(), table[0], table[1]));
  }
  Gpt model(config);
  NamedVariables variables = model.state();
  variables.emplace_back("lm_head.weight", model.wte.weight);  // A file may hold the tied weight under either name.
  restore(variables, weights, {}, fmt::format("'{}'", file.string()));
  return model;
}

void Gpt2Folder::save_model(const Gpt& model, const fs::path& output) const {
  JsonFile settings(path / "config.json");
  save_language_model(model.state_dict(), DType::f32, settings, path, output);
}

}  // namespace reel::examples
