// Cuts a Jinja template into its words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::examples::jinja {

struct Word {
  enum class Kind : uint8_t { text, name, integer, string, symbol, end };

  Kind kind;
  std::string text;  ///< A tag's brackets are the symbols "{{", "}}", "{%" and "%}".
};

/// The last word is the end. White space around tags is trimmed as with trim_blocks and lstrip_blocks, which
/// transformers sets.
std::vector<Word> scan(std::string_view source);

}  // namespace reel::examples::jinja
