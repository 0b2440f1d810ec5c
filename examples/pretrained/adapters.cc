#include "examples/pretrained/adapters.h"

#include <fmt/format.h>

#include "examples/pretrained/hub.h"
#include "examples/pretrained/json_file.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

constexpr const char* config_file = "adapter_config.json";
constexpr const char* weights_file = "adapter_model.safetensors";

NamedVariables under_peft_names(const Llama& model) {
  NamedVariables adapters = model.adapters();
  for (auto& [name, variable] : adapters) name.insert(0, "base_model.model.");
  return adapters;
}

LoraOptions read_options(const JsonFile& file) {
  file.require_if_present("/peft_type", R"("LORA")");
  file.require_if_present("/bias", R"("none")");
  for (const char* variant : {"/use_dora", "/use_rslora", "/use_qalora", "/lora_bias", "/fan_in_fan_out"}) {
    file.require_if_present(variant, "false");
  }
  for (const char* list : {"/rank_pattern", "/alpha_pattern", "/layers_to_transform", "/layer_replication",
                           "/modules_to_save", "/alora_invocation_tokens"}) {
    if (file.size(list) > 0) file.reject(list, "which this example does not support");
  }
  return {.rank = file.get_count("/r", 4096),
          .alpha = file.get_positive("/lora_alpha"),
          .targets = file.get<std::vector<std::string>>("/target_modules")};
}

}  // namespace

void prepare_adapter_folder(const fs::path& folder, bool overwrite) {
  prepare_model_folder(folder, {weights_file, config_file}, overwrite);
}

void save_adapters(const Llama& model, const LoraOptions& options, const std::string& base_model,
                   const fs::path& folder) {
  io::save_safetensors(folder / weights_file, values_of(under_peft_names(model)), {{"format", "pt"}});
  JsonFile file;
  file.set<std::string>("/peft_type", "LORA");
  file.set<std::string>("/task_type", "CAUSAL_LM");
  file.set("/base_model_name_or_path", base_model);
  file.set("/r", options.rank);
  file.set("/lora_alpha", options.alpha);
  file.set("/target_modules", options.targets);
  file.save(folder / config_file);
}

void load_adapters(Llama& model, const fs::path& folder) {
  model.add_adapters(read_options(JsonFile(folder / config_file)));
  const fs::path file = folder / weights_file;
  const StateDict values = io::load_safetensors(file);
  try {
    restore(under_peft_names(model), values);
  } catch (const Error& error) {
    // The error has a line for each weight, and the first few say enough.
    throw Error(fmt::format("'{}' is not for this model: {:.400}", file.string(), error.what()));
  }
}

}  // namespace reel::examples
