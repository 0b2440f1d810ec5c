// Steps through a model's tokens character by character. Tokens are bytes, which need not be valid UTF-8.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reel::examples {

std::string to_utf8(char32_t code);

struct Utf8Character {
  bool is_valid;
  size_t size;  ///< In bytes, at least 1. An invalid character takes the bytes that could have begun a valid one.
};

/// The first character of `bytes`, which must not be empty.
Utf8Character first_character(std::string_view bytes);

/// Turns bytes that arrive in pieces into whole characters. An invalid character becomes U+FFFD, as in Python.
class Utf8Stream {
 public:
  /// Returns the characters that these bytes complete.
  std::string add(std::string_view bytes);

  /// Returns U+FFFD if the last character was left unfinished, and otherwise nothing.
  std::string finish();

 private:
  std::string waiting_;
};

}  // namespace reel::examples
