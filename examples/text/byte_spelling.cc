#include "examples/text/byte_spelling.h"

#include <array>
#include <unordered_map>

#include "examples/support/utf8.h"

namespace reel::examples {
namespace {

struct Alphabet {
  std::array<std::string, 256> letters;
  std::unordered_map<std::string_view, char> bytes;

  // A byte that is visible in Latin-1 stands for itself, and the others take the characters from 256 on.
  Alphabet() {
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = to_utf8(visible ? byte : spare++);
      bytes[letters[byte]] = static_cast<char>(byte);
    }
  }
};

const Alphabet& alphabet() {
  static const Alphabet made;
  return made;
}

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) spelling += alphabet().letters[static_cast<unsigned char>(byte)];
  return spelling;
}

std::string spelled_bytes(std::string_view spelling) {
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty();) {
    const auto letter = alphabet().bytes.find(rest.substr(0, first_character(rest).size));
    if (letter == alphabet().bytes.end()) return std::string(spelling);
    bytes += letter->second;
    rest.remove_prefix(letter->first.size());
  }
  return bytes;
}

}  // namespace reel::examples
