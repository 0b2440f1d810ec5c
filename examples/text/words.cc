#include "examples/text/words.h"

#include <fmt/format.h>
#include <unicode/uniset.h>

#include "examples/text/byte_spelling.h"

namespace reel::examples {
namespace {

// Whether a part belongs to the same word as the part before it.
bool joins(Matches matches, bool follows_match, bool is_match) {
  return (matches == Matches::contiguous && follows_match == is_match) ||
         (matches == Matches::with_previous && is_match && !follows_match) ||
         (matches == Matches::with_next && follows_match && !is_match);
}

}  // namespace

WordSplitter pattern_splitter(const Regex& pattern, Matches matches, bool invert) {
  return [=](std::string_view piece, bool /*is_first*/, const WordVisitor& visit) {
    std::string_view word;
    bool follows_match = false;
    pattern.divide(piece, [&](std::string_view part, bool is_match) {
      is_match = is_match != invert;
      if (is_match && matches == Matches::removed) return;
      if (!word.empty() && joins(matches, follows_match, is_match)) {
        word = {word.data(), word.size() + part.size()};
      } else {
        if (!word.empty()) visit(word);
        word = part;
      }
      follows_match = is_match;
    });
    if (!word.empty()) visit(word);
  };
}

// The tokenizers library takes its numerals from Unicode 17, as ICU does. PCRE2's \p{N} lacks the newest.
WordSplitter digit_splitter(bool singly) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::UnicodeSet numerals(u"[:N:]", status);
  std::string ranges;
  for (int32_t i = 0; i < numerals.getRangeCount(); ++i) {
    ranges += fmt::format(R"(\x{{{:X}}}-\x{{{:X}}})", numerals.getRangeStart(i), numerals.getRangeEnd(i));
  }
  return pattern_splitter(Regex("[" + ranges + "]"), singly ? Matches::isolated : Matches::contiguous);
}

WordSplitter byte_level_splitter(bool adds_space, bool divides) {
  const Regex words(R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
  return [=](std::string_view piece, bool /*is_first*/, const WordVisitor& visit) {
    const std::string text = (adds_space && !piece.starts_with(' ') ? " " : "") + std::string(piece);
    if (divides) {
      words.divide(text, [&](std::string_view word, bool /*is_match*/) { visit(spell_bytes(word)); });
    } else {
      visit(spell_bytes(text));
    }
  };
}

WordSplitter space_mark_splitter(const std::string& mark, MarkedPieces marked, bool divides) {
  const WordSplitter at_marks = pattern_splitter(Regex::literal(mark), Matches::with_next);
  return [=](std::string_view piece, bool is_first, const WordVisitor& visit) {
    std::string text;
    for (const char& c : piece) text += c == ' ' ? mark : std::string_view(&c, 1);
    const bool needs_mark = marked == MarkedPieces::all || (marked == MarkedPieces::first && is_first);
    if (needs_mark && !text.starts_with(mark)) text.insert(0, mark);
    if (divides) {
      at_marks(text, is_first, visit);
    } else {
      visit(text);
    }
  };
}

}  // namespace reel::examples
