#include "reel/nn/module.h"

#include <functional>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

#include "reel/core/fail.h"
#include "reel/core/holders.h"
#include "reel/nn/layer_path.h"

namespace reel::nn {

// The module keeps its path, since it stays in the same place in its model.
Module& Module::operator=(const Module& other) {
  if (this == &other) return *this;
  training_ = other.training_;
  Holders::note_departure_of_any();
  return *this;
}

void Module::collect(const std::string& prefix, NamedVariables& found) const {
  for (const Part& part : detail::LayerPaths::list(*this)) {
    for (const auto& [name, variable] : part.variables_) found.emplace_back(prefix + name, variable);
    for (const auto& [name, module] : part.modules_) module->collect(prefix + name + ".", found);
  }
}

NamedVariables Module::state() const {
  NamedVariables all;
  collect("", all);
  return all;
}

NamedVariables Module::distinct_variables(bool trainable) const {
  NamedVariables chosen;
  std::unordered_set<const void*> seen;
  for (const auto& [name, variable] : state()) {
    if (variable.trainable() == trainable && seen.insert(variable.id()).second) chosen.emplace_back(name, variable);
  }
  return chosen;
}

NamedVariables Module::named_parameters() const { return distinct_variables(true); }

NamedVariables Module::named_buffers() const { return distinct_variables(false); }

std::vector<Variable> Module::parameters() const {
  std::vector<Variable> variables;
  for (const auto& [name, variable] : named_parameters()) variables.push_back(variable);
  return variables;
}

void Module::freeze(bool frozen) const {
  for (const Variable& parameter : parameters()) parameter.freeze(frozen);
}

void Module::to(Device device) const {
  for (const auto& [name, variable] : state()) variable.move_to(device);
}

void Module::train(bool training) const {
  training_.set(training ? 1 : 0);
  for (const Part& part : detail::LayerPaths::list(*this)) {
    for (const auto& [name, module] : part.modules_) module->train(training);
  }
}

namespace {

// Only parts() knows a module's members, and it shows each Variable to Part::add. So `clone` replaces a Variable there,
// where the reference to the member is sure to be valid.
using MemberVisitor = std::function<void(const Variable&)>;

constinit thread_local const MemberVisitor* member_visitor = nullptr;

// Calls the module's parts(), and calls `visit` on each Variable before its Part copies it.
Parts visit_parts(const Module& module, const MemberVisitor& visit) {
  struct Visit {
    ~Visit() { member_visitor = outer; }
    const MemberVisitor* outer;
  } const scope{std::exchange(member_visitor, &visit)};
  return module.parts();
}

[[noreturn]] void refuse_shared(const std::string& path) {
  fail(
      "clone: the part '{}' is not a member that is copied with its module, so the clone would share it; hold it by "
      "value, and name the member itself in parts()",
      path);
}

}  // namespace

void Part::add(const std::string& name, const Variable& variable) {
  if (member_visitor) (*member_visitor)(variable);
  variables_.emplace_back(name, variable);
}

class detail::Cloning {
 public:
  // Notes the addresses of the original's members, which cloning must not change.
  explicit Cloning(const Module& original) { survey(original); }

  // The casts are safe: `clone` made the copy without const, so its members are not const either.
  void unshare(const Module& copy, const std::string& prefix) {
    auto& module = const_cast<Module&>(copy);
    module.copy_submodules();
    const Mode own(module.training_.name(), module.training_.get());
    module.training_ = modes_.try_emplace(module.training_.id(), own).first->second;
    modes_.try_emplace(module.training_.id(), module.training_);

    const auto replace = [&](const Variable& member) {
      if (!addresses_.contains(&member)) const_cast<Variable&>(member) = clone_of(member);
    };
    for (const Part& part : visit_parts(module, replace)) {
      for (const auto& [name, submodule] : part.modules_) {
        if (addresses_.contains(submodule)) refuse_shared(prefix + name);
        unshare(*submodule, prefix + name + ".");
      }
    }
    if (auto* layer = dynamic_cast<MatrixLayer*>(&module)) layer->pair_up();
  }

  void require_own(const NamedVariables& variables) const {
    for (const auto& [path, variable] : variables) {
      if (originals_.contains(variable.id())) refuse_shared(path);
    }
  }

 private:
  void survey(const Module& module) {
    addresses_.insert(&module);
    const auto note = [&](const Variable& member) {
      addresses_.insert(&member);
      originals_.insert(member.id());
    };
    for (const Part& part : visit_parts(module, note)) {
      for (const auto& [name, submodule] : part.modules_) survey(*submodule);
    }
  }

  Variable clone_of(const Variable& variable) {
    if (!originals_.contains(variable.id())) return variable;  // The member has been replaced already.
    if (const auto found = clones_.find(variable.id()); found != clones_.end()) return found->second;
    const Variable own(variable.value(), {.trainable = variable.trainable()});
    if (variable.is_frozen()) own.freeze();
    return clones_.emplace(variable.id(), own).first->second;
  }

  std::unordered_set<const void*> addresses_;  // Those of the original's submodules and Variable members.
  std::unordered_set<const void*> originals_;  // The ids of the original's Variables.
  std::unordered_map<const void*, Variable> clones_;
  std::unordered_map<const void*, Mode> modes_;  // Each mode's replacement. A new mode maps to itself.
};

void detail::unshare(Module& copy, const Module& original) {
  if (typeid(copy) != typeid(original)) {
    fail("clone: the module is passed as one of its base classes, so it cannot be copied whole; pass its own type");
  }
  Cloning cloning(original);
  cloning.unshare(copy, "");
  LayerPaths::set(copy, "");  // The clone is a model of its own.
  cloning.require_own(copy.state());
}

}  // namespace reel::nn
