// The state of a model, an optimizer or a loader: its Variables by name, and their values.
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

/// Something that keeps all that it must remember in Variables, and names them. A checkpoint can hold it.
template <class T>
concept Stateful = requires(const T& object) {
  { object.state() } -> std::convertible_to<NamedVariables>;
};

/// The present values. Later writes do not change them. A name that stands twice is an error.
StateDict values_of(const NamedVariables& variables);

struct LoadOptions {
  /// Whether missing and unexpected keys are errors. A value that does not fit its Variable always is.
  bool strict = true;
};

/// What a load that is not strict has passed over.
struct SkippedKeys {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

/// Assigns each value to the Variable of its name, on that Variable's device. Floats convert to floats, and integers to
/// integers; a value that would become infinite or wrap around is an error. A Variable with several names needs only
/// one of them, and if there are more their values must agree.
/// An error, which opens with `caller`, lists every key that is wrong, and nothing has changed.
SkippedKeys restore(const NamedVariables& variables, const StateDict& values, const LoadOptions& options = {},
                    std::string_view caller = "restore");

}  // namespace reel

#pragma GCC visibility pop
