#include "examples/pretrained/resnet.h"

#include <fmt/format.h>

#include <sstream>

#include "examples/pretrained/hub.h"
#include "examples/pretrained/json_file.h"
#include "examples/support/files.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> model_files() { return {"config.json", "model.safetensors"}; }

ResNetConfig read_config(const JsonFile& file) {
  const std::map<std::string, ResNetConfig> architectures = {
      {"resnet18", {}},
      {"resnet34", {.blocks = {3, 4, 6, 3}}},
      {"resnet50", {.bottleneck = true, .blocks = {3, 4, 6, 3}}},
      {"resnet101", {.bottleneck = true, .blocks = {3, 4, 23, 3}}},
      {"resnet152", {.bottleneck = true, .blocks = {3, 8, 36, 3}}}};
  const auto known = architectures.find(file.get<std::string>("/architecture"));
  if (known == architectures.end()) file.reject("/architecture", "but must be resnet18, 34, 50, 101 or 152");
  ResNetConfig config = known->second;
  config.classes = file.get_count("/num_classes");

  const bool has_layers = file.has("/model_args/layers"), has_channels = file.has("/model_args/channels");
  if (file.size("/model_args") != (has_layers ? 1U : 0U) + (has_channels ? 1U : 0U)) {
    file.reject("/model_args", "but this example supports only layers and channels");
  }
  for (size_t i = 0; i < 4; ++i) {
    if (has_layers) config.blocks[i] = file.get_count(fmt::format("/model_args/layers/{}", i), 100);
    if (has_channels) config.channels[i] = file.get_count(fmt::format("/model_args/channels/{}", i), 2048);
  }
  return config;
}

Preprocessing read_preprocessing(const JsonFile& file) {
  const auto key = [](const std::string& name) { return "/pretrained_cfg/" + name; };
  Preprocessing how{.size = file.get_count(key("input_size/1"), 4096)};
  file.require_if_present(key("input_size"), fmt::format("[3, {0}, {0}]", how.size));
  file.require_if_present(key("crop_mode"), R"("center")");
  how.crop_share = file.get(key("crop_pct"), how.crop_share);
  if (how.crop_share < 0.1 || how.crop_share > 1) file.reject(key("crop_pct"), "but must be from 0.1 to 1");
  if (file.get<std::string>(key("interpolation"), "") == "bilinear") {
    how.interpolation = Interpolation::bilinear;
  } else {
    file.require_if_present(key("interpolation"), R"("bicubic")");
  }
  for (size_t i = 0; i < 3; ++i) {
    how.mean[i] = file.get<double>(key(fmt::format("mean/{}", i)), how.mean[i]);
    how.stddev[i] = file.get<double>(key(fmt::format("std/{}", i)), how.stddev[i]);
    if (how.stddev[i] <= 0) file.reject(key("std"), "but must be positive");
  }
  return how;
}

// timm keeps these in its package, and not with its models. Microsoft's ResNet has the same classes in its config.
std::vector<std::string> imagenet_names() try {
  const JsonFile file(find_published_model("microsoft/resnet-50", {{"config.json"}}) / "config.json");
  std::vector<std::string> names(1000);
  for (size_t i = 0; i < names.size(); ++i) names[i] = file.get<std::string>(fmt::format("/id2label/{}", i));
  return names;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\nSo ImageNet's classes have no names; --labels FILE gives them, one on each line.\n",
             error.what());
  return {};
}

}  // namespace

ResNetFolder::ResNetFolder(const std::string& name_or_folder)
    : path(find_model(name_or_folder, {model_files()})),
      is_published_for_imagenet_(name_or_folder.ends_with("_in1k") && path != from_working_directory(name_or_folder)) {
  const JsonFile file(path / "config.json");
  config = read_config(file);
  preprocessing = read_preprocessing(file);
}

ResNet ResNetFolder::load_model() const {
  const fs::path file = path / "model.safetensors";
  ResNet model(config);
  restore(model.state(), io::load_safetensors(file), {}, fmt::format("'{}'", file.string()));
  return model;
}

std::vector<std::string> ResNetFolder::class_names(const fs::path& file) const {
  std::vector<std::string> names;
  const fs::path source = file.empty() ? path / "config.json" : file;
  if (file.empty()) {
    names = JsonFile(source).get("/label_names", names);
    if (names.empty()) return is_published_for_imagenet_ && config.classes == 1000 ? imagenet_names() : names;
  } else {
    std::istringstream lines(read_text(source));
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty()) names.push_back(line);
    }
  }
  if (std::ssize(names) != config.classes) {
    throw Error(
        fmt::format("'{}' names {} classes, but the model has {}", source.string(), names.size(), config.classes));
  }
  return names;
}

void ResNetFolder::prepare_output(const fs::path& output, bool overwrite) {
  prepare_model_folder(output, model_files(), overwrite);
}

void ResNetFolder::save_model(const ResNet& model, const std::vector<std::string>& classes,
                              const fs::path& output) const {
  // The weights are saved first. That is the likeliest step to fail, and an earlier model then stays intact.
  io::save_safetensors(output / "model.safetensors", model.state_dict());
  JsonFile settings(path / "config.json");
  settings.set<int64_t>("/num_classes", std::ssize(classes));
  settings.set<int64_t>("/pretrained_cfg/num_classes", std::ssize(classes));
  settings.set("/label_names", classes);
  settings.erase("label_descriptions");
  settings.save(output / "config.json");
}

}  // namespace reel::examples
