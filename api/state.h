// State dicts: reading and restoring the named Variables of a model, an optimizer or a loader.
#pragma once

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel {

using StateDict = std::map<std::string, Tensor>;

/// An object that keeps all its state in named Variables, so that a checkpoint can hold it.
template <class T>
concept Stateful = requires(const T& object) {
  { object.state() } -> std::convertible_to<NamedVariables>;
};

/// The Variables' current values. Later writes do not change them. A name that occurs twice is an error.
StateDict values_of(const NamedVariables& variables);

struct LoadOptions {
  /// Whether missing and unexpected keys are errors. A value that does not fit its Variable is always an error.
  bool strict = true;
};

/// The keys that a load with `.strict = false` has skipped.
struct SkippedKeys {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

/// Assigns each value to the Variable of its name, on that Variable's device. Floats convert to floats, and integers to
/// integers; a value that would become infinite or wrap around is an error. A tied Variable needs a value under only
/// one of its names. If several are given, they must agree.
///
/// After an error, nothing has changed. The message begins with `caller`, and lists every key that is wrong.
SkippedKeys restore(const NamedVariables& variables, const StateDict& values, const LoadOptions& options = {},
                    std::string_view caller = "restore");

}  // namespace reel

#pragma GCC visibility pop
