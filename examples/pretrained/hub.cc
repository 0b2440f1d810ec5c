#include "examples/pretrained/hub.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <optional>

#include "examples/support/fetch.h"
#include "examples/support/files.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

namespace fs = std::filesystem;

bool holds(const fs::path& folder, const std::string& file) {
  std::error_code unreadable;
  return fs::is_regular_file(folder / file, unreadable);
}

bool is_whole(const fs::path& folder, const FileSets& needed) {
  return std::ranges::any_of(needed, [&](const std::vector<std::string>& files) {
    return std::ranges::all_of(files, [&](const std::string& file) { return holds(folder, file); });
  });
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

// The name as one folder's, in Hugging Face's own way.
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
  std::string value = environment_variable("HF_HUB_OFFLINE").value_or("");
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

void download(const std::string& name, const FileSets& needed, const fs::path& cached) {
  if (is_offline()) throw Error(fmt::format("'{}' is no folder and is not cached, and HF_HUB_OFFLINE is set", name));
  const Staging staging(cached);
  if (is_whole(cached, needed)) return;  // The process that held the lock has filled it.
  std::string endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co");
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  fmt::print(stderr, "Getting {} from {}, into {}\n", name, endpoint, cached.string());

  std::string failures;
  for (const std::vector<std::string>& files : needed) {
    const fs::path& scratch = staging.empty_folder();
    auto file = files.begin();
    try {
      for (; file != files.end(); ++file) {
        fetch_file(fmt::format("{}/{}/resolve/main/{}", endpoint, name, *file), scratch, *file);
      }
      return staging.commit(scratch);
    } catch (const Error& error) {
      failures += fmt::format("  {}: {}\n", *file, error.what());
      if (std::ranges::all_of(needed, [&](const auto& set) { return std::ranges::count(set, *file) > 0; })) break;
    }
  }
  throw Error(
      fmt::format("'{}' is no folder, and cannot be downloaded\n{}Check the name, or put {} in a folder and pass "
                  "--model FOLDER.",
                  name, failures, fmt::join(needed[0], ", ")));
}

}  // namespace

fs::path find_published_model(const std::string& name, const FileSets& needed) {
  if (fs::path snapshot = main_snapshot(name); is_whole(snapshot, needed)) return snapshot;
  fs::path cached = hugging_face_home() / "assets/reel" / flattened(name);
  if (!is_whole(cached, needed)) download(name, needed, cached);
  return cached;
}

fs::path find_model(const std::string& name_or_folder, const FileSets& needed) {
  fs::path folder = from_working_directory(name_or_folder);
  if (std::error_code unreadable; !name_or_folder.empty() && fs::is_directory(folder, unreadable)) {
    if (is_whole(folder, needed)) return folder;
    std::vector<std::string> missing = needed[0];
    std::erase_if(missing, [&](const std::string& file) { return holds(folder, file); });
    throw Error(fmt::format("the folder '{}' lacks {}", folder.string(), fmt::join(missing, " and ")));
  }
  if (!is_model_name(name_or_folder)) {
    throw Error(fmt::format("'{}' is neither a folder nor a name such as owner/model", name_or_folder));
  }
  return find_published_model(name_or_folder, needed);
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
