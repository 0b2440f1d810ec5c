// A text as a sequence of words, for a language model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::examples {

struct Words {
  /// The unknown word, and then the others from the most frequent on.
  std::vector<std::string> vocabulary;

  /// Each word of the text, by its place in the vocabulary.
  std::vector<int64_t> tokens;
};

/// Cuts at white space. An ASCII punctuation mark other than an apostrophe is a word, and so is the end of a line that
/// is not blank. Those that are too rare for a vocabulary of `limit` become the unknown word.
Words cut_into_words(std::string_view text, int64_t limit);

}  // namespace reel::examples
