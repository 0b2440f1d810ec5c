#include "examples/pretrained/hub.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <map>
#include <optional>
#include <set>

#include "examples/pretrained/hub_download.h"
#include "examples/pretrained/json_file.h"
#include "examples/support/files.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

bool holds(const fs::path& folder, const std::string& file) {
  std::error_code unreadable;
  return fs::is_regular_file(folder / file, unreadable);
}

// The first set whose files are all there.
const std::vector<std::string>* whole_set(const fs::path& folder, const FileSets& needed) {
  const auto found = std::ranges::find_if(needed, [&](const std::vector<std::string>& files) {
    return std::ranges::all_of(files, [&](const std::string& file) { return holds(folder, file); });
  });
  return found == needed.end() ? nullptr : &*found;
}

[[noreturn]] void reject_incomplete(const fs::path& folder, const FileSets& needed) {
  std::vector<std::string> missing = needed[0];
  std::erase_if(missing, [&](const std::string& file) { return holds(folder, file); });
  throw Error(fmt::format("the folder '{}' lacks {}", folder.string(), fmt::join(missing, " and ")));
}

// "name" or "owner/name". It becomes part of a URL and of a path.
bool is_model_name(const std::string& text) {
  const auto is_word = [](std::string_view word) {
    const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.'; };
    return !word.empty() && word[0] != '.' && word[0] != '-' && std::ranges::all_of(word, is_allowed);
  };
  const size_t slash = text.find('/');
  return is_word(text.substr(0, slash)) && (slash == std::string::npos || is_word(text.substr(slash + 1)));
}

// Turns a model's name into a single folder name, as Hugging Face's cache does.
std::string flattened(std::string name) {
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return name;
}

// A variable that names a folder. Python's libraries expand a tilde in it.
std::optional<fs::path> folder_variable(const char* name) {
  std::optional<std::string> value = environment_variable(name);
  if (!value) return std::nullopt;
  if (value->starts_with("~/")) value->replace(0, 1, environment_variable("HOME").value_or("~"));
  return fs::absolute(from_working_directory(*value));
}

fs::path hugging_face_home() {
  if (const auto folder = folder_variable("HF_HOME")) return *folder;
  if (const auto folder = user_cache_folder()) return fs::absolute(*folder) / "huggingface";
  throw Error("there is no cache folder for the model: set HOME or HF_HOME, or pass --model FOLDER");
}

fs::path main_snapshot(const std::string& name) {
  const std::optional<fs::path> cache = folder_variable("HF_HUB_CACHE");
  const fs::path model = (cache ? *cache : hugging_face_home() / "hub") / ("models--" + flattened(name));
  std::string commit;
  std::ifstream(model / "refs/main") >> commit;
  return model / "snapshots" / commit;
}

bool is_offline() {
  const std::string value = in_lower_case(environment_variable("HF_HUB_OFFLINE").value_or(""));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

}  // namespace

std::vector<std::string> shards_of(const fs::path& file) {
  if (file.filename() != "model.safetensors.index.json") return {};
  const JsonFile index(file);
  std::set<std::string> shards;
  for (const auto& [weight, shard] : index.get<std::map<std::string, std::string>>("/weight_map")) {
    if (!is_model_name(shard) || shard.find('/') != std::string::npos || !shard.ends_with(".safetensors")) {
      index.reject("/weight_map/" + JsonFile::escaped(weight), "but must name a safetensors file in the same folder");
    }
    shards.insert(shard);
  }
  return {shards.begin(), shards.end()};
}

fs::path find_published_model(const std::string& name, const FileSets& needed, const FolderCheck& check,
                              const std::vector<std::string>& extras) {
  const auto require_sound = [&](const fs::path& folder) {
    const std::vector<std::string>* files = whole_set(folder, needed);
    if (!files) reject_incomplete(folder, needed);
    for (const std::string& file : *files) {
      check_model_file(folder / file);
      for (const std::string& shard : shards_of(folder / file)) check_model_file(folder / shard);
    }
    for (const std::string& file : extras) {
      if (holds(folder, file)) check_model_file(folder / file);
    }
    if (check) check(folder);
  };
  if (fs::path snapshot = main_snapshot(name); !fault_of(snapshot, require_sound)) return snapshot;
  fs::path cached = hugging_face_home() / "assets/reel" / flattened(name);
  fill_cache(cached, require_sound, [&](const fs::path& scratch) {
    if (is_offline()) throw Error(name + " is not cached, and HF_HUB_OFFLINE is set");
    download_model(name, needed, extras, require_sound, scratch);
    return scratch;
  });
  return cached;
}

fs::path find_model(const std::string& name_or_folder, const FileSets& needed, const FolderCheck& check,
                    const std::vector<std::string>& extras) {
  fs::path folder = from_working_directory(name_or_folder);
  if (std::error_code unreadable; !name_or_folder.empty() && fs::is_directory(folder, unreadable)) {
    if (!whole_set(folder, needed)) reject_incomplete(folder, needed);
    return folder;
  }
  if (!is_model_name(name_or_folder)) {
    throw Error(fmt::format("'{}' is neither a folder nor a name such as owner/model", name_or_folder));
  }
  try {
    return find_published_model(name_or_folder, needed, check, extras);
  } catch (const Error& error) {
    throw Error(fmt::format("{}\nThere is no folder '{}' either. You can put {} in one, and pass --model FOLDER.",
                            error.what(), name_or_folder, fmt::join(needed[0], ", ")));
  }
}

void prepare_model_folder(const fs::path& folder, const std::vector<std::string>& files, bool overwrite) {
  require_writable_folder(folder);
  for (const std::string& file : files) {
    if (!overwrite && holds(folder, file)) {
      throw Error(
          fmt::format("'{}' already holds {}; choose another --output, or pass --overwrite", folder.string(), file));
    }
  }
}

}  // namespace reel::examples
