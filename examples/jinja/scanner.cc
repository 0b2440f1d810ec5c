#include "examples/jinja/scanner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "examples/text/normalizers.h"
#include "reel/core/error.h"

namespace reel::examples::jinja {
namespace {

using Kind = Word::Kind;

class Scanner {
 public:
  explicit Scanner(std::string_view source) : source_(source), rest_(source) {
    if (rest_.ends_with('\n')) rest_.remove_suffix(1);
    for (scan_text(); !rest_.empty(); scan_text()) scan_tag();
    words.push_back({Kind::end, "the end"});
  }

  std::vector<Word> words;

 private:
  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view start) { return rest_.starts_with(start) && !take(start.size()).empty(); }

  void scan_text() {
    size_t size = rest_.find('{');
    while (size != std::string_view::npos && rest_.substr(size + 1, 1).find_first_of("{%#") != 0) {
      size = rest_.find('{', size + 1);
    }
    const bool starts_line = rest_.data() == source_.data() || source_[rest_.data() - source_.data() - 1] == '\n';
    std::string_view text = take(size);
    if (rest_.size() > 2 && rest_[2] == '-') {
      text = stripped(text, false, true);
    } else if (rest_.size() > 2 && rest_[1] != '{' && rest_[2] != '+') {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && stripped(text.substr(line)).empty()) text = text.substr(0, line);
    }
    if (!text.empty()) words.push_back({Kind::text, std::string(text)});
  }

  // Takes the closing bracket, if that comes next, and the white space that it trims.
  bool accept_end(const std::string& bracket) {
    if (accept("-" + bracket)) {
      rest_ = stripped(rest_, true, false);
    } else if (accept(bracket)) {
      if (bracket != "}}") accept("\n");
    } else {
      return accept("+" + bracket);
    }
    return true;
  }

  void scan_tag() {
    const std::string opening(take(2)), closing = opening == "{{" ? "}}" : opening.substr(1) + "}";
    if (!accept("-")) accept("+");
    const bool is_comment = opening == "{#";
    if (!is_comment) words.push_back({Kind::symbol, opening});
    for (int braces = 0; braces > 0 || !accept_end(closing);) {
      if (rest_.empty()) throw Error(fmt::format("a '{}' has no '{}'", opening, closing));
      if (is_comment || std::isspace(static_cast<unsigned char>(rest_[0])) != 0) {
        take(1);
      } else {
        braces += (rest_[0] == '{' ? 1 : 0) - (rest_[0] == '}' ? 1 : 0);
        words.push_back(scan_word());
      }
    }
    if (!is_comment) words.push_back({Kind::symbol, closing});
  }

  Word scan_word() {
    if (rest_[0] == '"' || rest_[0] == '\'') return scan_string();
    const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string name(take(std::ranges::find_if_not(rest_, is_letter) - rest_.begin()));
    if (name.empty()) {
      const bool is_pair = rest_.size() > 1 && rest_[1] == '=' && rest_.find_first_of("=!<>") == 0;
      return {Kind::symbol, std::string(take(is_pair ? 2 : 1))};
    }
    return {name.size() < 10 && name.find_first_not_of("0123456789") == std::string::npos ? Kind::integer : Kind::name,
            name};
  }

  Word scan_string() {
    constexpr std::string_view escapes = R"(ntr\'")", meanings = "\n\t\r\\'\"";
    std::string text;
    for (const std::string_view quote = take(1); !accept(quote);) {
      if (rest_.empty()) throw Error("a string has no end");
      if (!accept("\\")) {
        text += take(1);
        continue;
      }
      const std::string_view letter = take(1);
      const size_t escape = escapes.find(letter);
      if (escape == std::string_view::npos) {
        throw Error(fmt::format("this example does not support the escape '\\{}'", letter));
      }
      text += meanings[escape];
    }
    return {Kind::string, text};
  }

  std::string_view source_, rest_;
};

}  // namespace

std::vector<Word> scan(std::string_view source) { return Scanner(source).words; }

}  // namespace reel::examples::jinja
