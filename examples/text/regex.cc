#include "examples/text/regex.h"

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cctype>

#include "examples/support/utf8.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string explanation(int error) {
  std::array<char, 256> text{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

// PCRE2's own \s also takes U+180E, which Unicode no longer counts as white space.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view item = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    result += item == R"(\s)" ? R"(\p{White_Space})" : item == R"(\S)" ? R"(\P{White_Space})" : item;
    pattern.remove_prefix(item.size());
  }
  return result;
}

// Removes and returns the longest start of `text` whose characters are all valid, or all invalid.
std::string_view take_run(std::string_view& text, bool valid) {
  const std::string_view whole = text;
  while (!text.empty()) {
    const auto [is_valid, size] = first_character(text);
    if (is_valid != valid) break;
    text.remove_prefix(size);
  }
  return whole.substr(0, whole.size() - text.size());
}

}  // namespace

Regex::Regex(std::string_view pattern) {
  const std::string text = with_unicode_spaces(pattern);
  int error = 0;
  PCRE2_SIZE place = 0;
  constexpr uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  code_.reset(pcre2_compile(code_units(text), text.size(), options, &error, &place, nullptr), pcre2_code_free);
  if (!code_) throw Error(explanation(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where this fails, the pattern is interpreted.
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (std::ispunct(static_cast<unsigned char>(c)) != 0) pattern += '\\';
    pattern += c;
  }
  return Regex(pattern);
}

void Regex::divide(std::string_view text, const std::function<void(std::string_view, bool)>& visit) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  while (!text.empty()) {
    const std::string_view run = take_run(text, true);
    size_t done = 0;
    while (done < run.size()) {
      const int status = pcre2_match(code_.get(), code_units(run), run.size(), done,
                                     PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      if (status == PCRE2_ERROR_NOMATCH) break;
      if (status < 0) throw Error(fmt::format("cannot divide the text into words: {}", explanation(status)));
      if (bounds[0] > done) visit(run.substr(done, bounds[0] - done), false);
      visit(run.substr(bounds[0], bounds[1] - bounds[0]), true);
      done = bounds[1];
    }
    if (done < run.size()) visit(run.substr(done), false);
    if (!text.empty()) visit(take_run(text, false), false);
  }
}

}  // namespace reel::examples
