#include "examples/support/utf8.h"

#include <utility>

namespace reel::examples {

std::string to_utf8(char32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  std::string bytes(1, static_cast<char>(0xFF80 >> following | code >> 6 * following));
  for (int i = following - 1; i >= 0; --i) bytes += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
  return bytes;
}

Utf8Character first_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {Utf8Character::valid, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Utf8Character::invalid, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates, and codes above 0x10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t at = 1; at < size; ++at, low = 0x80, high = 0xBF) {
    if (at == bytes.size()) return {Utf8Character::unfinished, at};
    if (const auto byte = static_cast<uint8_t>(bytes[at]); byte < low || byte > high) {
      return {Utf8Character::invalid, at};
    }
  }
  return {Utf8Character::valid, size};
}

std::string Utf8Stream::add(std::string_view bytes) {
  waiting_ += bytes;
  std::string text;
  std::string_view rest = waiting_;
  while (!rest.empty()) {
    const auto [kind, size] = first_character(rest);
    if (kind == Utf8Character::unfinished) break;
    text += kind == Utf8Character::valid ? std::string(rest.substr(0, size)) : to_utf8(replacement_character);
    rest.remove_prefix(size);
  }
  waiting_ = std::string(rest);
  return text;
}

std::string Utf8Stream::finish() { return std::exchange(waiting_, "").empty() ? "" : to_utf8(replacement_character); }

}  // namespace reel::examples
