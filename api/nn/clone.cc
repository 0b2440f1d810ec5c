// Only parts() knows a module's members, and it shows each one to Part::add. So a clone's Variables are replaced there,
// where the reference is sure to be valid.

#include <functional>
#include <typeinfo>
#include <unordered_map>
#include <unordered_set>

#include "reel/core/fail.h"
#include "reel/nn/module.h"

namespace reel::nn {
namespace {

using MemberVisitor = std::function<void(const Variable&)>;

constinit thread_local const MemberVisitor* member_visitor = nullptr;

// The module's parts, of which `visit` sees each Variable first.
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
  // Notes where the original's members lie, since none of those may change.
  explicit Cloning(const Module& original) { survey(original); }

  // The copy is not const, and so neither are its members.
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

  std::unordered_set<const void*> addresses_;  // Of the original's modules and handles.
  std::unordered_set<const void*> originals_;  // The ids of its Variables.
  std::unordered_map<const void*, Variable> clones_;
  std::unordered_map<const void*, Mode> modes_;  // For a mode of the original, and for one of the clone, the clone's.
};

void detail::unshare(Module& copy, const Module& original) {
  if (typeid(copy) != typeid(original)) {
    fail("clone: the module is passed as one of its base classes, so it cannot be copied whole; pass its own type");
  }
  Cloning cloning(original);
  cloning.unshare(copy, "");
  cloning.require_own(copy.state());
}

}  // namespace reel::nn
