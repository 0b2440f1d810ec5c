// A tokeniser's second stage, which divides a text into words. No token reaches across two words.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "examples/text/regex.h"

namespace reel::examples {

using WordVisitor = std::function<void(std::string_view word)>;

/// Visits the words of a piece of text, which it may also respell. `is_first` says that the piece starts the text.
using WordSplitter = std::function<void(std::string_view piece, bool is_first, const WordVisitor& visit)>;

/// What becomes of the matches of a pattern.
enum class Matches : uint8_t {
  isolated,       ///< Each is a word.
  contiguous,     ///< Each run of them is a word.
  removed,        ///< They are in no word.
  with_previous,  ///< Each ends a word.
  with_next,      ///< Each starts a word.
};

/// With `invert`, the stretches between the matches are treated as the matches.
WordSplitter pattern_splitter(const Regex& pattern, Matches matches, bool invert = false);

/// Each numeral is a word, or else each run of them.
WordSplitter digit_splitter(bool singly);

/// Spells each byte as a character. With `divides`, it first makes GPT-2's words: a contraction such as "'ll"; a run of
/// letters, of digits or of other signs, with the space before it; or a run of white space.
WordSplitter byte_level_splitter(bool adds_space = false, bool divides = true);

/// Which pieces SentencePiece's mark of a space is put before.
enum class MarkedPieces : uint8_t { all, first, none };

/// Writes each space as `mark`, as SentencePiece does. With `divides`, each mark starts a word.
WordSplitter space_mark_splitter(const std::string& mark, MarkedPieces marked, bool divides);

}  // namespace reel::examples
