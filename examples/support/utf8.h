// UTF-8, in bytes that may not all be valid.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace reel::examples {

inline constexpr char32_t replacement_character = 0xFFFD;

std::string to_utf8(char32_t code);

struct Utf8Character {
  enum Kind : uint8_t { valid, invalid, unfinished };
  Kind kind;
  size_t size;  ///< In bytes, at least 1. If it is not valid, those that could have begun a character.
};

/// What the bytes, of which there are some, begin with.
Utf8Character first_character(std::string_view bytes);

/// Turns bytes that arrive in pieces into whole characters. What is not valid becomes the replacement character.
class Utf8Stream {
 public:
  /// The text that these bytes complete.
  std::string add(std::string_view bytes);

  /// The text for a character that was left unfinished, if there is one.
  std::string finish();

 private:
  std::string waiting_;
};

}  // namespace reel::examples
