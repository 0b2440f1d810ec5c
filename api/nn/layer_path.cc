// A model's own forward function is plain C++, so nothing records which model a running layer belongs to. Instead, a
// layer that catches an error searches for the model, by calling parts() of the modules that may hold the layer. A call
// that succeeds costs nothing, and the path is never out of date.
//
// Other threads may be destroying their modules meanwhile. So a search starts only from modules on this thread's stack,
// and from those that named the layer when the program last listed their parts, as parameters() does.

#include "reel/nn/layer_path.h"

#include <cxxabi.h>
#include <pthread.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <typeinfo>

#include "reel/core/fail.h"

namespace reel {

// What the layers that an error has passed through have put before its message.
struct detail::ErrorPlace {
  static std::shared_ptr<const ErrorPlace>& of(Error& error) { return error.place_; }

  uint64_t layer;      // The serial number of the outermost of those layers.
  std::string below;   // The path from there to the layer that failed.
  size_t prefix_size;  // The number of characters before the original message.
};

}  // namespace reel

namespace reel::nn {
namespace {

struct Record {
  uint64_t serial = 0;  // Tells apart the modules that have had one address.
  uint64_t thread = 0;  // The thread that constructed the module.
  const void* mode = nullptr;
  bool is_moved_from = false;
  const std::type_info* listed_as = nullptr;  // The module's type when the program last listed its parts.
  const Module* holder = nullptr;             // The last module whose listed parts named this module.
  uint64_t holder_serial = 0;
};

using Records = std::map<const Module*, Record>;

// The records of all live modules. They are never destroyed, since modules may be in static storage.
constinit std::mutex records_mutex;
constinit Records* records = nullptr;
constinit uint64_t last_serial = 0;

// The caller holds the mutex.
Record* find_record(const Module* module) {
  if (!records) return nullptr;
  const auto found = records->find(module);
  return found == records->end() ? nullptr : &found->second;
}

Records copy_of_records() {
  const std::scoped_lock lock(records_mutex);
  return records ? *records : Records();
}

// Unlike a thread's id, this number is never reused.
uint64_t this_thread() {
  static constinit std::atomic<uint64_t> count = 0;
  thread_local const uint64_t number = ++count;
  return number;
}

// The part of this thread's stack that its callers use. It is empty on a stack that the thread library does not know.
class Stack {
 public:
  Stack() : low_(reinterpret_cast<uintptr_t>(__builtin_frame_address(0))) {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    void* base = nullptr;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &base, &size);
    pthread_attr_destroy(&attributes);
    if (const auto start = reinterpret_cast<uintptr_t>(base); low_ >= start) high_ = start + size;
  }

  bool holds(const void* object) const {
#ifdef __SANITIZE_ADDRESS__
    void* const frames = __asan_get_current_fake_stack();  // The sanitizer keeps local variables elsewhere.
    if (__asan_addr_is_in_fake_stack(frames, const_cast<void*>(object), nullptr, nullptr)) return true;
#endif
    const auto address = reinterpret_cast<uintptr_t>(object);
    return address >= low_ && address < high_;
  }

 private:
  uintptr_t low_, high_ = 0;
};

// The module's class, without namespaces and template arguments.
std::string class_of(const Module& module) {
  char* const demangled = abi::__cxa_demangle(typeid(module).name(), nullptr, nullptr, nullptr);
  const std::unique_ptr<char, decltype(&std::free)> owner(demangled, std::free);
  std::string name;
  int depth = 0;
  for (const char letter : std::string_view(demangled ? demangled : "a model")) {
    if (letter == '<') ++depth;
    if (depth == 0) name = letter == ':' ? "" : name + letter;
    if (letter == '>') --depth;
  }
  return name;
}

std::string joined(const std::string& path, const std::string& below) {
  return path.empty() || below.empty() ? path + below : path + "." + below;
}

// The state of a search's call of parts().
struct Listing {
  const Records& live;
  bool is_constructed = false;  // Whether the module is known to have all its members.
  int parts_left = 1 << 18;     // Ends a loop over a vector that is not constructed yet.
};
constinit thread_local Listing* listing = nullptr;

struct Unfinished {};

void count_part() {
  if (--listing->parts_left < 0) throw Unfinished();
}

}  // namespace

class detail::PathSearch {
 public:
  Record record_of(const Module* module) const {
    const auto found = live_.find(module);
    return found == live_.end() ? Record() : found->second;
  }

  // The path from `layer` to the submodule with the given serial number. It must begin with `first`, unless that is
  // empty.
  std::optional<std::string> path_within(const Module& layer, const std::string& first, uint64_t serial) {
    for (const auto& [path, module] : members_of(layer)) {
      if (record_of(module).serial == serial && (first.empty() || (path + ".").starts_with(first + "."))) return path;
    }
    return std::nullopt;
  }

  // What a message calls the submodule at the path `below` in `layer`. It is empty if no path is known.
  std::string name_of(const Module& layer, const std::string& below) {
    std::vector<std::pair<const Module*, Members>> models;
    std::set<const Module*> submodules;
    for (const Module* model : possible_holders(layer)) {
      for (const Member& member : models.emplace_back(model, members_of(*model)).second)
        submodules.insert(member.module);
    }

    // A layer that is held by pointer may have several names, and nothing tells which of them the caller used.
    std::set<std::string> names;
    for (const auto& [model, members] : models) {
      if (submodules.contains(model)) continue;
      for (const auto& [path, module] : members) {
        if (module == &layer) names.insert(describe(joined(path, below), *model, is_outermost(*model)));
      }
    }
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : " or ") + name;
    if (!text.empty()) return text;

    // trace(model) and a lambda keep a copy of the model on the heap. If the model has as many copies as the layer,
    // the layer is part of such a copy.
    const size_t copies = is_local(&layer) ? 0 : copies_of(&layer);
    for (const auto& [model, members] : models) {
      if (copies < 2 || copies_of(model) != copies) continue;
      for (const auto& [path, module] : members) {
        if (record_of(module).mode == record_of(&layer).mode) return describe(joined(path, below), *model, false);
      }
    }
    return below.empty() ? "" : describe(below, layer, is_outermost(layer));
  }

 private:
  struct Member {
    std::string path;
    const Module* module;
  };
  using Members = std::vector<Member>;

  // The path says which class it starts from, if that may not be the whole model.
  static std::string describe(const std::string& path, const Module& model, bool is_whole_model) {
    const bool is_position = path[0] >= '0' && path[0] <= '9';
    return (is_position ? "layer " : "") + path + (is_whole_model ? "" : " of " + class_of(model));
  }

  bool is_local(const Module* module) const {
    return stack_.holds(module) && record_of(module).thread == this_thread();
  }

  // For a module that the search has found no holder of. Any holder of a local module is local too, and was searched.
  bool is_outermost(const Module& module) const { return is_local(&module) && !met_unfinished_; }

  // The module itself is counted too.
  size_t copies_of(const Module* module) const {
    const void* mode = record_of(module).mode;
    return std::ranges::count_if(
        live_, [&](const auto& other) { return other.second.mode == mode && !other.second.is_moved_from; });
  }

  // The modules that this thread may safely ask for their parts, from the oldest on.
  std::vector<const Module*> possible_holders(const Module& layer) const {
    std::vector<const Module*> found;
    for (const Module* module = &layer;;) {
      const Record record = record_of(module);
      if (!record.holder || record_of(record.holder).serial != record.holder_serial) break;
      // Copies of a holder that share the module, as those of a Sequential do, may belong to other threads. A
      // copy that another thread is still making looks the same, and only makes the path shorter.
      if (copies_of(record.holder) > copies_of(module) || std::ranges::count(found, record.holder) > 0) break;
      module = found.emplace_back(record.holder);
    }
    for (const auto& [module, record] : live_) {
      if (module != &layer && is_local(module) && std::ranges::count(found, module) == 0) found.push_back(module);
    }
    std::ranges::sort(found, {}, [&](const Module* module) { return record_of(module).serial; });
    return found;
  }

  // The submodules at all depths. A model that is being constructed or destroyed has none.
  Members members_of(const Module& model) {
    Members members;
    Listing state{live_};
    listing = &state;
    try {
      add_members(model, "", 0, members);
    } catch (...) {
      members.clear();
      met_unfinished_ = true;
    }
    listing = nullptr;
    return members;
  }

  void add_members(const Module& module, const std::string& path, int depth, Members& members) const {
    constexpr int deepest = 100;  // Ends a cycle of parts.
    const Record record = record_of(&module);
    if (record.is_moved_from || depth == deepest) return;
    listing->is_constructed = record.listed_as && *record.listed_as == typeid(module);
    for (const Part& part : module.parts()) {
      for (const auto& [name, submodule] : part.modules_) {
        members.push_back({joined(path, name), submodule});
        add_members(*submodule, joined(path, name), depth + 1, members);
      }
    }
  }

  Records live_ = copy_of_records();
  Stack stack_;
  bool met_unfinished_ = false;
};

namespace {

// Puts the layer's path before the message, in place of the path that one of its submodules has put there. `below` is
// the part of the layer that failed, if the layer knows it.
void name_layer(Error& error, const Module& layer, std::string below, std::string_view type,
                const std::optional<Variable>& weight) {
  if (listing) return;  // The error comes from a parts() that a search has called.
  auto& place = reel::detail::ErrorPlace::of(error);
  detail::PathSearch search;
  const uint64_t serial = search.record_of(&layer).serial;
  if (place && place->layer == serial) return;

  std::string_view original = error.std::runtime_error::what();
  if (const auto path = place ? search.path_within(layer, below, place->layer) : std::nullopt) {
    below = joined(*path, place->below);
    original.remove_prefix(std::min(place->prefix_size, original.size()));
  }
  std::string name = search.name_of(layer, below);
  if (name.empty() && !type.empty() && !original.starts_with(message("{}:", type))) {
    name = weight ? message("{} with weight {}", type, weight->spec()) : std::string(type);
  }
  const std::string prefix = name.empty() ? "" : "in " + name + ": ";
  const std::runtime_error renamed(prefix + std::string(original));
  place = std::make_shared<const reel::detail::ErrorPlace>(serial, std::move(below), prefix.size());
  error.std::runtime_error::operator=(renamed);  // In place, so that the exception keeps its type.
}

}  // namespace

void detail::rethrow_in_layer(Error& error, const Module& layer, std::string_view type,
                              const std::optional<Variable>& weight) {
  try {
    name_layer(error, layer, "", type, weight);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error goes on without a path.
  }
  throw;
}

void layer_path::rethrow_in_step(Error& error, const Module& sequential, size_t position) {
  try {
    name_layer(error, sequential, std::to_string(position), "", std::nullopt);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the error goes on without a path.
  }
  throw;
}

bool Part::may_read_any_vector() { return !listing || listing->is_constructed; }

bool layer_path::may_read_variable() {
  if (listing) count_part();
  return !listing;
}

void layer_path::require_live(const Module* module) {
  if (!listing) return;
  count_part();
  if (!listing->live.contains(module)) throw Unfinished();
}

void layer_path::note_created(const Module& module, const void* mode) noexcept {
  const std::scoped_lock lock(records_mutex);
  try {
    if (!records) records = new Records;
    (*records)[&module] = {.serial = ++last_serial, .thread = this_thread(), .mode = mode};
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): errors in this module will lack a path.
  }
}

void layer_path::note_assigned(const Module& module, const void* mode) noexcept {
  const std::scoped_lock lock(records_mutex);
  if (Record* record = find_record(&module)) {
    record->mode = mode;
    record->is_moved_from = false;
  }
}

void layer_path::note_moved_from(const Module& module) noexcept {
  const std::scoped_lock lock(records_mutex);
  if (Record* record = find_record(&module)) record->is_moved_from = true;
}

void layer_path::note_destroyed(const Module& module) noexcept {
  const std::scoped_lock lock(records_mutex);
  if (records) records->erase(&module);
}

void layer_path::note_parts(const Module& module, const std::vector<const Module*>& submodules) {
  if (listing) return;
  const std::scoped_lock lock(records_mutex);
  Record* holder = find_record(&module);
  if (!holder) return;
  holder->listed_as = &typeid(module);
  for (const Module* submodule : submodules) {
    if (Record* record = find_record(submodule)) {
      record->holder = &module;
      record->holder_serial = holder->serial;
    }
  }
}

}  // namespace reel::nn
