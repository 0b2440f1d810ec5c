#include "reel/io/csv/numbers.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>
#include <type_traits>
#include <utility>

namespace reel::io::csv {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool equals_in_any_case(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

size_t leading_digits(std::string_view text) { return std::ranges::find_if_not(text, is_digit) - text.begin(); }

// Moves the digits before the decimal mark to `plain`. Thousands may be grouped, by one separator throughout.
void take_whole_part(std::string_view& text, char decimal_mark, std::string& plain) {
  const size_t first = leading_digits(text);
  const bool may_group = first >= 1 && first <= 3 && text[0] != '0';
  plain += std::exchange(text, text.substr(first)).substr(0, first);
  if (!may_group) return;
  for (const std::string_view separator : {decimal_mark == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"}) {
    if (!text.starts_with(separator)) continue;
    for (std::string_view rest = text; take(rest, separator) && leading_digits(rest) == 3; text = rest) {
      plain += std::exchange(rest, rest.substr(3)).substr(0, 3);
    }
    return;
  }
}

template <class T>
std::optional<T> read_all(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size()) return {};
  if constexpr (std::is_same_v<T, double>) {
    // A number too small for a double, as a p-value can be, rounds to 0.
    const auto wide = error == std::errc::result_out_of_range ? read_all<long double>(text) : std::nullopt;
    if (wide && std::abs(*wide) < 1) return static_cast<double>(*wide);
  }
  return error == std::errc() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<Scalar> parse_number(std::string_view cell, char decimal_mark) {
  if (equals_in_any_case(cell, "true")) return 1;
  if (equals_in_any_case(cell, "false")) return 0;
  std::string plain;
  if (take(cell, "-") || take(cell, "\u2212")) {
    plain = "-";
  } else if (take(cell, "+") && cell.starts_with('-')) {
    return {};
  }
  take_whole_part(cell, decimal_mark, plain);
  if (cell.empty() && plain != "-0") {
    if (const auto integer = read_all<int64_t>(plain)) return *integer;
  }
  if (take(cell, {&decimal_mark, 1})) {
    if (decimal_mark == ',' && leading_digits(cell) == 0) return {};
    plain += '.';
  } else if (cell.starts_with('.')) {
    return {};
  }
  if (const auto real = read_all<double>(plain += cell)) return *real;
  return {};
}

bool is_missing(std::string_view cell) {
  constexpr std::string_view spellings[] = {"", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-"};
  return std::ranges::any_of(spellings, [&](std::string_view spelling) { return equals_in_any_case(cell, spelling); });
}

}  // namespace reel::io::csv
