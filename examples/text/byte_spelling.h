// How a byte-level vocabulary spells its tokens: each byte as one printable character.
#pragma once

#include <string>
#include <string_view>

namespace reel::examples {

std::string spell_bytes(std::string_view bytes);

/// The inverse. A text with a character that spells no byte stands for itself.
std::string spelled_bytes(std::string_view spelling);

}  // namespace reel::examples
