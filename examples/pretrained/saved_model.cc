#include "examples/pretrained/saved_model.h"

#include <fmt/format.h>

#include "examples/pretrained/hub.h"
#include "examples/support/files.h"
#include "reel/io/bytes.h"
#include "reel/io/safetensors.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

// The files that do not depend on the weights. A folder need not have them all.
std::vector<std::string> companion_files() {
  return {"tokenizer.json",          "vocab.json",        "merges.txt",          "tokenizer_config.json",
          "special_tokens_map.json", "added_tokens.json", "chat_template.jinja", "generation_config.json"};
}

// PyTorch writes "bfloat16" for "bf16", and so on.
std::string torch_name(DType dtype) {
  std::string name = fmt::format("{}", dtype);
  return name.replace(name.find('f'), 1, "float");
}

}  // namespace

void prepare_language_model_folder(const fs::path& output, bool overwrite) {
  prepare_model_folder(output, {"model.safetensors", "model.safetensors.index.json", "config.json"}, overwrite);
  prepare_model_folder(output, companion_files(), overwrite);
}

void save_language_model(const StateDict& weights, DType dtype, JsonFile& config, const fs::path& source,
                         const fs::path& output) {
  // The weights are saved first. That is the likeliest step to fail, and an earlier model then stays intact.
  io::save_safetensors(output / "model.safetensors", weights, {{"format", "pt"}});
  config.erase("torch_dtype");
  config.set("/dtype", torch_name(dtype));
  config.save(output / "config.json");
  for (const std::string& file : companion_files()) {
    if (fs::exists(source / file)) {
      io::save_bytes(output / file, read_file(source / file));
    } else {
      fs::remove(output / file);  // An earlier model may have left it.
    }
  }
}

}  // namespace reel::examples
