// GPT-2's division of a text into words, across which no token reaches.
#pragma once

#include <functional>
#include <string_view>

namespace reel::examples {

/// A word is a contraction such as "'ll"; a run of letters, of digits or of other signs, with the space before it; a
/// run of white space; or a run of bytes that are not UTF-8. Together the words make up the text.
void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit);

}  // namespace reel::examples
