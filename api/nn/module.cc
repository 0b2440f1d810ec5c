#include "reel/nn/module.h"

#include <unordered_set>

#include "reel/core/holders.h"

namespace reel::nn {

void Module::collect(const std::string& prefix, NamedVariables& found) const {
  for (const Part& part : parts()) {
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

Module& Module::operator=(const Module& other) {
  if (this == &other) return *this;
  training_ = other.training_;
  Holders::note_departure_of_any();
  return *this;
}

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
  for (const Part& part : parts()) {
    for (const auto& [name, module] : part.modules_) module->train(training);
  }
}

}  // namespace reel::nn
