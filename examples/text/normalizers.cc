#include "examples/text/normalizers.h"

#include <fmt/format.h>
#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include "reel/core/error.h"

namespace reel::examples {
namespace {

void require_success(UErrorCode status) {
  if (U_FAILURE(status) != 0) throw Error(fmt::format("cannot normalise the text: {}", u_errorName(status)));
}

// The size of the character at `at` if that is white space, and otherwise 0.
size_t space_at(std::string_view text, size_t at) {
  size_t end = at;
  UChar32 code = 0;
  U8_NEXT(text, end, text.size(), code);  // NOLINT(bugprone-inc-dec-in-conditions): inside ICU's macro.
  return u_isUWhiteSpace(code) != 0 ? end - at : 0;
}

}  // namespace

Normalizer unicode_normalizer(std::string_view form) {
  UErrorCode found = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer =
      icu::Normalizer2::getInstance(nullptr, form.starts_with("NFK") ? "nfkc" : "nfc",
                                    form.ends_with('C') ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, found);
  require_success(found);
  return [normalizer](std::string_view text) {
    UErrorCode status = text.size() > INT32_MAX ? U_INPUT_TOO_LONG_ERROR : U_ZERO_ERROR;
    std::string result;
    icu::StringByteSink sink(&result);
    normalizer->normalizeUTF8(0, text, sink, nullptr, status);
    require_success(status);
    return result;
  };
}

Normalizer prepender(const std::string& prefix) {
  return [prefix](std::string_view text) { return text.empty() ? "" : prefix + std::string(text); };
}

Normalizer replacer(const Regex& pattern, const std::string& replacement) {
  return [pattern, replacement](std::string_view text) {
    std::string result;
    pattern.divide(text, [&](std::string_view part, bool is_match) { result += is_match ? replacement : part; });
    return result;
  };
}

std::string_view stripped(std::string_view text, bool start, bool end) {
  while (start && !text.empty() && space_at(text, 0) > 0) text.remove_prefix(space_at(text, 0));
  while (end && !text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && U8_IS_TRAIL(text[last])) --last;
    if (last + space_at(text, last) != text.size()) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace reel::examples
