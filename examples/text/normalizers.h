// A tokeniser's first stage, which rewrites a text in the form that the model has learnt.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "examples/text/regex.h"

namespace reel::examples {

using Normalizer = std::function<std::string(std::string_view text)>;

/// `form` is "NFC", "NFD", "NFKC" or "NFKD".
Normalizer unicode_normalizer(std::string_view form);

/// Puts `prefix` before a text that is not empty.
Normalizer prepender(const std::string& prefix);

Normalizer replacer(const Regex& pattern, const std::string& replacement);

/// `text` without the white space at the chosen ends.
std::string_view stripped(std::string_view text, bool start = true, bool end = true);

}  // namespace reel::examples
