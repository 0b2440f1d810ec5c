#include "examples/pretrained/llama.h"

#include <fmt/format.h>

#include "examples/pretrained/hub.h"
#include "examples/pretrained/json_file.h"
#include "examples/pretrained/saved_model.h"
#include "examples/pretrained/tokenizer_files.h"
#include "examples/pretrained/weight_files.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

constexpr int64_t longest_context = 1'000'000'000;

// Version 5 of transformers keeps the base with the scaling, in rope_parameters.
void read_rotary_positions(const JsonFile& file, LlamaConfig& config) {
  const std::string at = file.has("/rope_scaling") ? "/rope_scaling" : "/rope_parameters";
  config.rope_base = file.get_positive(at + "/rope_theta", file.get_positive("/rope_theta", 10000));
  file.require_if_present("/partial_rotary_factor", "1");
  file.require_if_present(at + "/partial_rotary_factor", "1");
  file.require_if_present("/rope_interleaved", "false");

  const std::string type_at = at + (file.has(at + "/rope_type") ? "/rope_type" : "/type");
  const auto type = file.get<std::string>(type_at, "default");
  if (type == "default") return;
  if (type != "linear" && type != "llama3") file.reject(type_at, "but this example supports only linear and llama3");
  RopeScaling& scaling = config.rope_scaling;
  scaling.factor = file.get_positive(at + "/factor");
  if (type == "linear") return;
  scaling.original_context = file.get_count(at + "/original_max_position_embeddings", longest_context);
  scaling.low_turns = file.get_positive(at + "/low_freq_factor");
  scaling.high_turns = file.get_positive(at + "/high_freq_factor");
  if (scaling.high_turns <= scaling.low_turns) file.reject(at + "/high_freq_factor", "but must exceed low_freq_factor");
}

LlamaConfig read_config(const JsonFile& file) {
  const auto type = file.get<std::string>("/model_type");
  if (type != "llama" && type != "mistral" && type != "qwen2") {
    file.reject("/model_type", "but this example supports only llama, mistral and qwen2");
  }
  file.require_if_present("/hidden_act", R"("silu")");
  const auto count_or = [&](const std::string& at, int64_t fallback) {
    return file.has(at) ? file.get_count(at) : fallback;
  };
  LlamaConfig config{.vocabulary = file.get_count("/vocab_size"),
                     .context = file.get_count("/max_position_embeddings", longest_context),
                     .width = file.get_count("/hidden_size"),
                     .mlp_width = file.get_count("/intermediate_size"),
                     .layers = file.get_count("/num_hidden_layers", 1000),
                     .heads = file.get_count("/num_attention_heads"),
                     .norm_epsilon = file.get_positive("/rms_norm_eps", 1e-6),
                     .tied_head = file.get("/tie_word_embeddings", false)};
  config.key_heads = count_or("/num_key_value_heads", config.heads);
  config.head_width = count_or("/head_dim", config.width / config.heads);
  if (config.heads % config.key_heads != 0) {
    file.reject("/num_key_value_heads", "which does not divide num_attention_heads");
  }
  if (config.head_width == 0 || config.head_width % 2 != 0) {
    file.reject(file.has("/head_dim") ? "/head_dim" : "/num_attention_heads", "but a head's width must be even");
  }
  read_rotary_positions(file, config);
  if (type == "llama") {
    config.qkv_bias = config.output_bias = file.get("/attention_bias", false);
    config.mlp_bias = file.get("/mlp_bias", false);
  } else if (type == "qwen2") {
    file.require_if_present("/use_sliding_window", "false");
    config.qkv_bias = true;
  } else if (file.has("/sliding_window")) {
    config.window = file.get_count("/sliding_window", longest_context);
  }
  return config;
}

std::optional<QuantizeOptions> read_quantization(const JsonFile& file) {
  const std::string at = "/quantization_config";
  if (!file.has(at)) return std::nullopt;
  if (file.get<std::string>(at + "/quant_method", "") != "reel") {
    file.reject(at, "but this example needs the original weights, which --bits quantizes");
  }
  return QuantizeOptions{.bits = file.get_count(at + "/bits"), .group_size = file.get_count(at + "/group_size")};
}

void add_end_tokens(const JsonFile& file, std::vector<int64_t>& tokens) {
  const std::string at = "/eos_token_id";
  if (!file.has(at)) return;
  for (const std::string& each : file.has_array(at) ? file.elements(at) : std::vector{at}) {
    tokens.push_back(file.get<int64_t>(each));
  }
}

Llama without_weights(const LlamaConfig& config) {
  const nn::SkipInitialization unfilled;
  return Llama(config);
}

}  // namespace

LlamaFolder::LlamaFolder(const std::string& name_or_folder)
    : path(find_model(name_or_folder,
                      {{"config.json", "tokenizer.json", "model.safetensors"},
                       {"config.json", "tokenizer.json", "model.safetensors.index.json"}},
                      {}, {"generation_config.json", "tokenizer_config.json", "chat_template.jinja"})),
      tokenizer(read_tokenizer(path)) {
  const JsonFile file(path / "config.json");
  config = read_config(file);
  quantization = read_quantization(file);
  if (tokenizer.size() > config.vocabulary) {
    file.reject("/vocab_size", fmt::format("but the tokeniser has {} tokens", tokenizer.size()));
  }
  if (const auto start = file.get<int64_t>("/bos_token_id", -1); start >= 0 && start < config.vocabulary) {
    start_token = start;
  }
  add_end_tokens(file, end_tokens);
  if (const fs::path more = path / "generation_config.json"; fs::exists(more)) {
    add_end_tokens(JsonFile(more), end_tokens);
  }
}

Llama LlamaFolder::load_model(const WeightFormat& format) const {
  if (quantization && format.quantization) {
    throw Error(
        fmt::format("'{}' is quantized to {} bits already; leave out --bits", path.string(), quantization->bits));
  }
  WeightFiles files(path);
  // Older files hold the rotary frequencies, and some hold a tied head a second time.
  files.ignore([&](const std::string& name) {
    return name.ends_with(".rotary_emb.inv_freq") || (config.tied_head && name == "lm_head.weight");
  });
  Llama model = without_weights(config);
  model.to(format.dtype.value_or(quantization || format.quantization ? DType::f32 : files.dtype()));
  if (quantization) nn::quantize(model, *quantization);
  files.load_into(model, format.quantization);
  return model;
}

void LlamaFolder::save_converted(const WeightFormat& format, const fs::path& output) const {
  if (fs::equivalent(path, output)) {
    throw Error(fmt::format("'{}' holds the original weights; choose another --output", output.string()));
  }
  const Llama model = load_model(format);
  JsonFile file(path / "config.json");
  if (format.quantization) {
    file.set<std::string>("/quantization_config/quant_method", "reel");
    file.set("/quantization_config/bits", format.quantization->bits);
    file.set("/quantization_config/group_size", format.quantization->group_size);
  }
  save_language_model(model.state_dict(), model.dtype(), file, path, output);
}

}  // namespace reel::examples
