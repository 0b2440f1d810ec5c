#include "reel/io/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>

#include "reel/core/backend.h"
#include "reel/devices.h"
#include "reel/io/file/contents.h"
#include "reel/io/safetensors/file.h"
#include "reel/ops/random.h"

namespace reel::io {
namespace {

constexpr int format_version = 1;
constexpr const char* version_key = "reel.checkpoint";
constexpr std::string_view tie_prefix = "reel.tied.";
constexpr std::string_view random_object = "random";

std::string_view object_of(std::string_view key) { return key.substr(0, key.find('.')); }
std::string random_key(Device device) { return message("{}.{}", random_object, device); }

// The objects' names, and all their Variables by key.
struct Keys {
  std::set<std::string, std::less<>> objects;
  NamedVariables variables;
};

Keys keys_of(const std::vector<CheckpointPart>& objects) {
  Keys keys;
  for (const CheckpointPart& object : objects) {
    std::string prefix = object.name();
    for (int number = 2; !keys.objects.insert(prefix).second; ++number)
      prefix = message("{}_{}", object.name(), number);
    for (const auto& [name, variable] : object.variables()) {
      keys.variables.emplace_back(name.empty() ? prefix : prefix + "." + name, variable);
    }
  }
  return keys;
}

void check_version(const Metadata& metadata) {
  const auto found = metadata.find(version_key);
  if (found == metadata.end()) {
    fail("it holds plain tensors, not a checkpoint; use model.load_state_dict(io::load_safetensors(path))");
  }
  const std::string& text = found->second;
  int version = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
  if (end != text.data() + text.size() || version < 1) fail("its format is {}, which is no version", excerpt(text));
  if (version > format_version) {
    fail("it has format {}, and this release reads up to {}; use a newer release of Reel", version, format_version);
  }
}

// The file's tensors for the requested objects and for the random generators, on the CPU. A tied tensor appears under
// each of its keys.
struct Saved {
  StateDict values = {};
  bool has_other_objects = false;
};

Saved read_values(const std::filesystem::path& path, const Keys& keys) {
  const safetensors::File file(path);
  check_version(file.metadata());
  std::map<std::string, std::string> places;  // Maps each key to the key under which its tensor is stored.
  for (const safetensors::Entry& entry : file.entries()) places[entry.name] = entry.name;
  for (const auto& [key, stored_as] : file.metadata()) {
    if (!key.starts_with(tie_prefix)) continue;
    const std::string tied = key.substr(tie_prefix.size());
    if (!places.contains(stored_as) || !places.emplace(tied, places.at(stored_as)).second) {
      fail("it ties {} to {}, so it must hold the second and not the first", excerpt(tied), excerpt(stored_as));
    }
  }
  const auto is_of_another = [&](const auto& place) {
    const std::string_view object = object_of(place.first);
    return object != random_object && !keys.objects.contains(object);
  };
  Saved saved{.has_other_objects = std::erase_if(places, is_of_another) > 0};
  std::set<std::string> needed;
  for (const auto& [key, stored_as] : places) needed.insert(stored_as);
  const StateDict stored =
      file.tensors(Device::cpu(), {}, [&](const std::string& key) { return needed.contains(key); });
  for (const auto& [key, stored_as] : places) saved.values[key] = stored.at(stored_as);
  return saved;
}

// Adds each device's random state to what is restored. The saved state of a GPU that this machine lacks is ignored.
// A GPU that is in use but has no saved state takes the CPU's saved state.
void add_generators(const StateDict& saved, NamedVariables& variables, StateDict& values) {
  std::vector<Device> devices = devices_in_use();
  const auto is_of_gpu = [](const auto& entry) { return entry.first.starts_with("random.cuda"); };
  for (int i = 0, count = std::ranges::any_of(saved, is_of_gpu) ? gpu_count() : 0; i < count; ++i) {
    const Device gpu = Device::cuda(i);
    if (saved.contains(random_key(gpu)) && std::ranges::count(devices, gpu) == 0) devices.push_back(gpu);
  }
  for (const Device device : devices) {
    const std::string key = random_key(device);
    variables.emplace_back(key, random::state(device));
    const auto state = saved.find(saved.contains(key) ? key : random_key(Device::cpu()));
    if (state != saved.end()) values.emplace(key, state->second);
  }
}

}  // namespace

CheckpointPart named(std::string name, CheckpointPart object) {
  if (name.empty() || name.find('.') != std::string::npos || name == random_object) {
    fail("named: {} cannot name an object: choose a name that is not empty, has no dot, and is not 'random'",
         excerpt(name));
  }
  object.name_ = std::move(name);
  return object;
}

void save_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects) {
  writing("save_checkpoint", path, [&] {
    NamedVariables variables = keys_of(objects).variables;
    for (const Device device : devices_in_use()) variables.emplace_back(random_key(device), random::state(device));
    StateDict values = values_of(variables);
    Metadata metadata{{version_key, std::to_string(format_version)}};
    std::unordered_map<const void*, std::string> first_keys;
    for (const auto& [key, variable] : variables) {
      const auto [first, is_first] = first_keys.emplace(variable.id(), key);
      if (is_first) continue;
      metadata[std::string(tie_prefix) + key] = first->second;
      values.erase(key);
    }
    safetensors::write(path, values, metadata);
  });
}

void load_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects) {
  Keys keys = keys_of(objects);
  const Saved saved = reading("load_checkpoint", path, [&] { return read_values(path, keys); });
  StateDict values = saved.values;
  std::erase_if(values, [](const auto& entry) { return object_of(entry.first) == random_object; });
  if (!saved.has_other_objects) add_generators(saved.values, keys.variables, values);
  restore(keys.variables, values, {}, message("load_checkpoint: '{}'", path.string()));
}

}  // namespace reel::io
