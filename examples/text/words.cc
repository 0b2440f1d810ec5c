#include "examples/text/words.h"

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "examples/support/utf8.h"
#include "reel/core/error.h"

namespace reel::examples {
namespace {

// PCRE2's own \s also takes U+180E, which Unicode no longer counts as white space.
constexpr std::string_view word_pattern = R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
                                          R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

const pcre2_code* compiled_pattern() {
  static const std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code(
      [] {
        int error = 0;
        PCRE2_SIZE place = 0;
        pcre2_code* made = pcre2_compile(code_units(word_pattern), word_pattern.size(), PCRE2_UTF | PCRE2_ANCHORED,
                                         &error, &place, nullptr);
        if (!made) throw Error(fmt::format("cannot compile the pattern of words: PCRE2's error {}", error));
        pcre2_jit_compile(made, PCRE2_JIT_COMPLETE);  // Where this fails, the pattern is interpreted.
        return made;
      }(),
      pcre2_code_free);
  return code.get();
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

void for_each_word(std::string_view text, const std::function<void(std::string_view)>& visit) {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free);
  while (!text.empty()) {
    for (std::string_view run = take_run(text, true); !run.empty();) {
      const int status =
          pcre2_match(compiled_pattern(), code_units(run), run.size(), 0, PCRE2_NO_UTF_CHECK, match.get(), nullptr);
      if (status < 0) throw Error(fmt::format("cannot divide the text into words: PCRE2's error {}", status));
      const size_t size = pcre2_get_ovector_pointer(match.get())[1];
      visit(run.substr(0, size));
      run.remove_prefix(size);
    }
    if (!text.empty()) visit(take_run(text, false));
  }
}

}  // namespace reel::examples
