#include "examples/support/utf8.h"

// ICU's UTF-8 macros need no library at run time.
#include <unicode/utf8.h>

#include <utility>

namespace reel::examples {

std::string to_utf8(char32_t code) {
  char bytes[U8_MAX_LENGTH];
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);
  return {bytes, size};
}

Utf8Character first_character(std::string_view bytes) {
  size_t size = 0;
  UChar32 code = 0;
  U8_NEXT(bytes, size, bytes.size(), code);  // NOLINT(bugprone-inc-dec-in-conditions): inside ICU's macro.
  return {code >= 0, size};
}

std::string Utf8Stream::add(std::string_view bytes) {
  waiting_ += bytes;
  std::string text;
  std::string_view rest = waiting_;
  while (!rest.empty()) {
    const auto [is_valid, size] = first_character(rest);
    if (!is_valid && size == rest.size()) break;  // Later bytes may complete the character.
    text += is_valid ? rest.substr(0, size) : "\uFFFD";
    rest.remove_prefix(size);
  }
  waiting_ = std::string(rest);
  return text;
}

std::string Utf8Stream::finish() { return std::exchange(waiting_, "").empty() ? "" : "\uFFFD"; }

}  // namespace reel::examples
