// A record of what Variables held before some code wrote them, so that its writes can be undone.
#pragma once

#include <unordered_set>
#include <utility>
#include <vector>

#include "reel/core/interceptor.h"
#include "reel/core/variable.h"

namespace reel {

/// From its construction, remembers what each Variable held before it was first written. It leaves out the Variables
/// that are constructed in that time.
class Journal final : public Interceptor {
 public:
  Journal() { attach(); }

  /// Saves a Variable's value, unless the journal already knows the Variable.
  void note(const Variable& variable) {
    if (known_.insert(variable.id()).second) before.emplace_back(variable, variable.value());
  }

  void create(const Variable& variable, const Tensor& initial) override {
    known_.insert(variable.id());
    announce(variable, initial);
  }
  void write(const Variable& variable, const Tensor& value) override {
    note(variable);
    variable.assign(value);
  }

  /// Stops recording, and restores each Variable's old value.
  void roll_back() {
    detach();
    for (const auto& [variable, value] : before) variable.assign(value);
  }

  std::vector<std::pair<Variable, Tensor>> before;

 private:
  std::unordered_set<const void*> known_;
};

}  // namespace reel
