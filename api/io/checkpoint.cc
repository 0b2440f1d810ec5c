#include "reel/io/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>

#include "reel/core/backend.h"
#include "reel/devices.h"
#include "reel/io/checkpoint/sharded.h"
#include "reel/io/file/contents.h"
#include "reel/io/safetensors/file.h"
#include "reel/ops/random.h"
#include "reel/sharding/shards.h"

namespace reel::io {
namespace {

// A checkpoint without shards keeps the older format, so that every release reads it.
constexpr int single_format = 1, sharded_format = 2;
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

int version_of(const Metadata& metadata) {
  const auto found = metadata.find(version_key);
  if (found == metadata.end()) {
    fail("it holds plain tensors, not a checkpoint; use model.load_state_dict(io::load_safetensors(path))");
  }
  const std::string& text = found->second;
  int version = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), version).ptr;
  if (end != text.data() + text.size() || version < 1) fail("its format is {}, which is no version", excerpt(text));
  if (version > sharded_format) {
    fail("it has format {}, and this release reads up to {}; use a newer release of Reel", version, sharded_format);
  }
  return version;
}

// The file's tensors for the requested objects and for the random generators, on the CPU. A tied tensor appears under
// each of its keys.
struct Saved {
  std::map<std::string, std::shared_ptr<const StoredTensor>> values = {};
  bool has_other_objects = false;
};

Saved read_values(const std::filesystem::path& path, const Keys& keys, const SafetensorsOptions& options) {
  const safetensors::File file(path);
  std::map<std::string, std::shared_ptr<const StoredTensor>> stored;
  if (version_of(file.metadata()) == sharded_format) {
    for (auto& [key, tensor] : map_shards(path, file.metadata())) {
      stored[key] = std::make_shared<StoredTensor>(std::move(tensor));
    }
  }
  std::map<std::string, std::string> places;  // Maps each key to the key under which its tensor is stored.
  for (const auto& [key, tensor] : stored) places[key] = key;
  for (const safetensors::Entry& entry : file.entries()) {
    if (!places.emplace(entry.name, entry.name).second)
      fail("it holds {} both whole and in shards", excerpt(entry.name));
  }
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
  const auto is_needed = [&](const std::string& key) { return needed.contains(key); };
  for (const auto& [key, tensor] : file.tensors(Device::cpu(), options, is_needed)) {
    stored[key] = std::make_shared<StoredTensor>(tensor.shape(), std::vector{tensor});
  }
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

// Returns the values that the file has for the objects. If those are all of the file's objects, the random generators
// join the `variables`.
StateDict whole_values(const Saved& saved, NamedVariables& variables) {
  StateDict values, generators;
  for (const auto& [key, stored] : saved.values) {
    (object_of(key) == random_object ? generators : values)[key] = stored->whole();
  }
  if (!saved.has_other_objects) add_generators(generators, variables, values);
  return values;
}

// The Variable that holds this rank's elements, if the given one is not whole.
std::optional<Variable> shard_of(const Variable& variable) {
  const std::optional<sharding::Sharded> sharded = sharding::find(variable);
  return sharded ? sharded->shard : std::nullopt;
}

bool any_is_partial(const NamedVariables& variables) {
  return std::ranges::any_of(variables, [](const auto& entry) { return shard_of(entry.second).has_value(); });
}

// What a save writes. Each tied Variable is listed once.
struct Contents {
  Contents(const std::vector<CheckpointPart>& objects, int version) : metadata{{version_key, std::to_string(version)}} {
    NamedVariables variables = keys_of(objects).variables;
    for (const Device device : devices_in_use()) variables.emplace_back(random_key(device), random::state(device));
    std::set<std::string> keys;
    std::unordered_map<const void*, std::string> first_keys;
    for (const auto& [key, variable] : variables) {
      if (!keys.insert(key).second) fail("two Variables are called '{}'", key);
      const auto [first, is_first] = first_keys.emplace(variable.id(), key);
      const auto sharded = version == sharded_format ? sharding::find(variable) : std::nullopt;
      if (!is_first) {
        metadata[std::string(tie_prefix) + key] = first->second;
      } else if (sharded) {
        shards[key] = sharded->shard ? sharded->shard->value() : sharded->layout.shard_of(variable);
        shapes[key] = sharded->layout.shape;
      } else {
        values[key] = variable;
      }
    }
  }

  Metadata metadata;
  StateDict values, shards;
  std::map<std::string, Shape> shapes;  // Of the whole tensors of `shards`.
};

// A load that has been checked. `restore` checks and converts the values, and assigns them to blank copies of the
// Variables. A shard that needs neither waits in its mapped file, so that a load does not double a rank's memory.
class PreparedLoad {
 public:
  PreparedLoad(const NamedVariables& variables, Saved saved, const std::string& caller) {
    std::unordered_map<const void*, std::vector<std::string>> keys;
    for (const auto& [key, variable] : variables) keys[variable.id()].push_back(key);
    StateDict values;
    NamedVariables whole;
    for (const auto& [key, variable] : variables) {
      const std::optional<sharding::Sharded> sharded = sharding::find(variable);
      if (!sharded || !sharded->shard) {
        whole.emplace_back(key, variable);
      } else if (const auto own_keys = keys.extract(variable.id())) {
        add_shard(*sharded->shard, sharded->layout, own_keys.mapped(), saved, values);
      }
    }
    values.merge(whole_values(saved, whole));
    for (const auto& [key, variable] : whole) blanks_.emplace_back(key, blank_for(variable, variable.shape()));
    restore(blanks_, values, {}, caller);
  }

  void operator()() const {
    for (const auto& [shard, layout, stored] : waiting_) {
      shard.assign(stored->range(layout.begin(), layout.end()).to(shard.device()));
    }
    for (const auto& [id, pair] : staged_) pair.first.assign(pair.second);
  }

 private:
  struct Waiting {
    Variable shard;
    sharding::Layout layout;
    std::shared_ptr<const StoredTensor> stored;
  };

  const Variable& blank_for(const Variable& variable, const Shape& shape) {
    const Variable blank = Variable::without_value(shape, variable.dtype(), variable.device());
    return staged_.try_emplace(variable.id(), variable, blank).first->second.second;
  }

  // Takes the shard's keys out of `saved`.
  void add_shard(const Variable& shard, const sharding::Layout& layout, const std::vector<std::string>& keys,
                 Saved& saved, StateDict& values) {
    std::map<std::string, std::shared_ptr<const StoredTensor>> found;
    for (const std::string& key : keys) found.insert(saved.values.extract(key));
    const auto has_shape = [&](const auto& entry) { return entry.second->shape == layout.shape; };
    const bool fits = std::ranges::all_of(found, has_shape);
    const auto is_ready = [&](const auto& entry) {
      return entry.second == found.begin()->second && entry.second->dtype() == shard.dtype();
    };
    if (fits && !found.empty() && std::ranges::all_of(found, is_ready)) {
      waiting_.push_back({shard, layout, found.begin()->second});
      return;
    }
    // A wrong shape is reported as that of the whole tensor.
    for (const std::string& key : keys)
      blanks_.emplace_back(key, blank_for(shard, fits ? shard.shape() : layout.shape));
    for (const auto& [key, stored] : found) {
      values[key] = fits ? stored->range(layout.begin(), layout.end()) : stored->whole();
    }
  }

  std::vector<Waiting> waiting_;
  NamedVariables blanks_;
  std::unordered_map<const void*, std::pair<Variable, Variable>> staged_;  // Each Variable, with its blank.
};

std::string loading(const std::filesystem::path& path) { return message("load_checkpoint: '{}'", path.string()); }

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
    if (any_is_partial(keys_of(objects).variables)) {
      fail("this rank has only shards of some Variables; call distributed::save_checkpoint on all ranks");
    }
    const Contents contents(objects, single_format);
    protect_shards_of_moved_file(path);
    safetensors::write(path, contents.values, contents.metadata);
  });
  remove_shards(path, [](const std::string& /*id*/) { return true; });
}

void load_checkpoint(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects) {
  Keys keys = keys_of(objects);
  if (any_is_partial(keys.variables)) return prepare_load(path, objects)();
  const StateDict values =
      reading("load_checkpoint", path, [&] { return whole_values(read_values(path, keys, {}), keys.variables); });
  restore(keys.variables, values, {}, loading(path));
}

bool has_shards(const std::vector<CheckpointPart>& objects) {
  return std::ranges::any_of(keys_of(objects).variables,
                             [](const auto& entry) { return sharding::find(entry.second).has_value(); });
}

void save_own_shards(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects, const ShardSet& set,
                     int rank) {
  writing("save_checkpoint", path, [&] { write_shard(path, set, rank, Contents(objects, sharded_format).shards); });
}

void commit_shards(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects, const ShardSet& set) {
  writing("save_checkpoint", path, [&] {
    Contents contents(objects, sharded_format);
    contents.metadata.merge(describe_shards(set, contents.shapes));
    map_shards(path, contents.metadata);
    protect_shards_of_moved_file(path, set.id);
    safetensors::write(path, contents.values, contents.metadata);
  });
}

std::function<void()> prepare_load(const std::filesystem::path& path, const std::vector<CheckpointPart>& objects) {
  const Keys keys = keys_of(objects);
  Saved saved = reading("load_checkpoint", path, [&] { return read_values(path, keys, {.memory_map = true}); });
  return PreparedLoad(keys.variables, std::move(saved), loading(path));
}

}  // namespace reel::io
