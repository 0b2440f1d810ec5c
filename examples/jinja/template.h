// As much of the Jinja language as common chat templates use for plain conversations.
#pragma once

#include <string>
#include <string_view>

#include "examples/jinja/value.h"

namespace reel::examples::jinja {

/// Fills the template in. It has `if`, `for` and `set`, and the expressions of builtins.h. Any other statement is an
/// error. An unknown filter, test or function is an error only if it is reached.
std::string render(std::string_view source, const Object& variables);

}  // namespace reel::examples::jinja
