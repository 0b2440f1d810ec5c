#include "reel/state.h"

#include <set>
#include <unordered_map>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/reduction.h"
#include "reel/sharding/shards.h"

namespace reel {
namespace {

std::set<std::string> distinct_names(std::string_view caller, const NamedVariables& variables) {
  std::set<std::string> names;
  for (const auto& [name, variable] : variables) {
    if (!names.insert(name).second) fail("{}: two Variables are called '{}'", caller, name);
  }
  return names;
}

bool fits(const Tensor& value, const Variable& variable) {
  return value.defined() && value.shape() == variable.shape() && kind_of(value.dtype()) == kind_of(variable.dtype());
}

Tensor converted(const Tensor& value, const Variable& variable) {
  return value.astype(variable.dtype()).to(variable.device());
}

// Whether converting to `dtype` would wrap an integer around, or make a float infinite.
bool overflows(const Tensor& value, DType dtype) {
  if (can_cast(value.dtype(), dtype)) return false;
  const Tensor narrow = value.astype(dtype);
  if (!is_integer(dtype)) return any(isinf(narrow) != isinf(value)).item<bool>();
  // A value that wraps between a signed and an unsigned dtype may survive the round trip, but its sign changes.
  return any(logical_or(narrow.astype(value.dtype()) != value, (narrow < 0) != (value < 0))).item<bool>();
}

// Variables that were added to an object's state after a release had saved that state. Each is paired with an older
// Variable of the same object. A file that has only the older Variable is from such a release, and zeroes the newer
// one.
constexpr std::pair<std::string_view, std::string_view> gained_variables[] = {{"epoch_layout", "batch"}};

StateDict with_gained_variables(StateDict values, const NamedVariables& variables) {
  for (const auto& [name, variable] : variables) {
    for (const auto& [newer, older] : gained_variables) {
      if (!name.ends_with(newer) || values.contains(name)) continue;
      if (values.contains(name.substr(0, name.size() - newer.size()).append(older)))
        values[name] = zeros_like(variable);
    }
  }
  return values;
}

bool agree(const Tensor& a, const Tensor& b) {
  return all(logical_or(a == b, logical_and(isnan(a), isnan(b)))).item<bool>();
}

}  // namespace

StateDict values_of(const NamedVariables& variables) {
  distinct_names("values_of", variables);
  for (const auto& [name, variable] : variables) {
    if (!variable.has_value() && !sharding::find_whole(variable))
      fail("'{}' has no value yet; load the model that skipped its initialisation", name);
  }
  return {variables.begin(), variables.end()};
}

SkippedKeys restore(const NamedVariables& variables, const StateDict& values, const LoadOptions& options,
                    std::string_view caller) {
  const std::set<std::string> names = distinct_names(caller, variables);
  const StateDict complete = with_gained_variables(values, variables);
  std::string faults;
  std::unordered_map<const void*, const StateDict::value_type*> sources;
  for (const auto& [name, variable] : variables) {
    const auto given = complete.find(name);
    if (given == complete.end()) continue;
    const auto& [first_name, first_value] = *sources.emplace(variable.id(), &*given).first->second;
    if (!given->second.defined()) {
      faults += message("\n  undefined: '{}' has no value", name);
    } else if (!fits(given->second, variable)) {
      faults +=
          message("\n  misshapen: '{}' is {}, but its Variable is {}", name, given->second.spec(), variable.spec());
    } else if (!can_cast(given->second.dtype(), variable.dtype()) && Interceptor::any_keeps_ops()) {
      faults += message("\n  unchecked: a traced or mapped function cannot tell whether '{}' fits {}; convert it first",
                        name, variable.dtype());
    } else if (overflows(given->second, variable.dtype())) {
      faults += message("\n  out of range: '{}' holds a value that {} cannot", name, variable.dtype());
    } else if (first_name != name && fits(first_value, variable) &&
               !agree(converted(first_value, variable), converted(given->second, variable))) {
      faults += message("\n  tied: '{}' and '{}' are one Variable, but their values differ", first_name, name);
    }
  }

  SkippedKeys skipped;
  for (const auto& [name, variable] : variables) {
    if (!sources.contains(variable.id())) skipped.missing.push_back(name);
  }
  for (const auto& [name, value] : values) {
    if (!names.contains(name)) skipped.unexpected.push_back(name);
  }
  if (options.strict) {
    for (const std::string& name : skipped.missing) faults += message("\n  missing: '{}'", name);
    for (const std::string& name : skipped.unexpected) faults += message("\n  unexpected: '{}'", name);
  }
  if (!faults.empty()) fail("{}: the values do not fit, and nothing was changed:{}", caller, faults);

  // Every copy is made before the first write, so that a lack of memory changes nothing either.
  std::vector<std::pair<Variable, Tensor>> writes;
  for (const auto& [name, variable] : variables) {
    if (const auto source = sources.extract(variable.id())) {
      const Tensor& value = source.mapped()->second;
      const auto sharded = sharding::find_whole(variable);
      const bool takes_shard = sharded && sharded->is_released();
      writes.emplace_back(takes_shard ? sharded->shard : variable,
                          Variable(converted(takes_shard ? sharded->layout.shard_of(value) : value, variable)).value());
    }
  }
  for (const auto& [variable, value] : writes) variable.assign(value);
  return skipped;
}

}  // namespace reel
