// The syntax of a CSV file: its rows, its cells, and the numbers in them. Nothing here depends on the locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "reel/core/scalar.h"
#include "reel/io/file/contents.h"

namespace reel::io::csv {

/// Removes `prefix` from the start of `text`, and returns whether it was there.
inline bool take(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

/// Removes and returns the leading characters that satisfy `predicate`.
std::string_view take_while(std::string_view& text, const auto& predicate) {
  const size_t count = std::ranges::find_if_not(text, predicate) - text.begin();
  return std::exchange(text, text.substr(count)).substr(0, count);
}

inline std::string_view trimmed(std::string_view text) {
  while (take(text, " ") || take(text, "\t") || take(text, "\u00a0")) continue;
  while (text.ends_with(' ') || text.ends_with('\t') || text.ends_with("\u00a0")) {
    text.remove_suffix(text.ends_with("\u00a0") ? 2 : 1);
  }
  return text;
}

/// A row of cells, and a cursor on the text below it. Copy a Row to look ahead.
struct Row {
  std::string_view rest;  ///< The text that has not been read yet.
  char delimiter = ',';
  int64_t line = 0, next_line = 1;           ///< Where this row starts, and where `rest` starts.
  std::vector<std::string_view> cells = {};  ///< Without the quotes and spaces around them.
  bool is_comment = false;                   ///< The line starts with "# ", which is left out of the first cell.
  bool has_quotes = false;
  bool is_unclosed = false;  ///< The last cell opens a quote that is never closed.

  /// Returns an empty cell for a column past the end of the row.
  std::string_view operator[](size_t column) const { return column < cells.size() ? cells[column] : ""; }

  /// The number of cells that are not empty.
  size_t filled() const { return cells.size() - std::ranges::count(cells, ""); }

  /// The number of cells up to the last one that is not empty.
  size_t extent() const {
    return cells.rend() - std::ranges::find_if_not(cells.rbegin(), cells.rend(), &std::string_view::empty);
  }

  /// Returns "line 3, column 2: 'abc'", to open an error message.
  std::string describe(size_t column) const {
    return message("line {}, column {}: {}", line, column + 1, excerpt((*this)[column]));
  }

  /// Moves to the next row, even if it is blank. Returns false at the end of the text.
  bool read() {
    if (rest.empty()) return false;
    line = next_line;
    cells.clear();
    has_quotes = is_unclosed = false;
    is_comment = rest.starts_with('#') && (rest.size() == 1 || rest[1] == ' ' || rest[1] == '\n' || rest[1] == '\r');
    if (is_comment) rest.remove_prefix(1);
    do cells.push_back(take_cell());
    while (take(rest, {&delimiter, 1}));
    skip_line();
    return true;
  }

  /// Moves to the next row that has a filled cell. Comments are skipped unless `or_comment` is set.
  bool next(bool or_comment = false) {
    while (read()) {
      if (extent() > 0 && (or_comment || !is_comment)) return true;
    }
    return false;
  }

  /// Skips the rest of the line, whatever quotes it holds, and returns it.
  std::string_view skip_line() {
    const std::string_view skipped = take_until('\n');
    take(rest, "\r");
    take(rest, "\n");
    ++next_line;
    return skipped;
  }

 private:
  std::string_view take_until(char stop) {
    return take_while(rest, [&](char c) { return c != stop && c != '\n' && c != '\r'; });
  }

  std::string_view take_cell() {
    take_while(rest, [](char c) { return c == ' '; });
    if (!rest.starts_with('"') || is_comment) return trimmed(take_until(delimiter));
    has_quotes = true;
    const std::string_view cell = rest;
    size_t close = cell.find('"', 1);
    while (close != cell.npos && cell.substr(close).starts_with("\"\"")) close = cell.find('"', close + 2);
    if (close != cell.npos) {
      int64_t breaks = 0;
      for (size_t i = 0; i < close; ++i) breaks += cell[i] == '\n' || (cell[i] == '\r' && cell[i + 1] != '\n');
      rest.remove_prefix(close + 1);
      const std::string_view after = take_until(delimiter);
      if (trimmed(after).empty()) {
        next_line += breaks;
        return trimmed(cell.substr(1, close - 1));
      }
      // If text follows the second quote, both quotes belong to the cell. But a quote on a later line opens a new cell.
      if (breaks == 0) return trimmed(cell.substr(0, close + 1 + after.size()));
    }
    rest = cell;
    is_unclosed = true;
    return take_until('\n');
  }
};

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

inline bool equals_in_any_case(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower, {}, [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; });
}

/// Whether the cell is empty, or is one of the usual spellings of "no value".
inline bool is_missing(std::string_view cell) {
  constexpr std::string_view spellings[] = {"", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-"};
  return std::ranges::any_of(spellings, [&](std::string_view spelling) { return equals_in_any_case(cell, spelling); });
}

/// Parses all of `text` as a T. A number that is too small for a double, as a p-value can be, rounds to 0.
template <class T>
std::optional<T> parse_as(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (end != text.data() + text.size()) return {};
  if (std::is_same_v<T, double> && error == std::errc::result_out_of_range) {
    if (const auto wide = parse_as<long double>(text); wide && std::abs(*wide) < 1) return static_cast<T>(*wide);
  }
  return error == std::errc() ? std::optional(value) : std::nullopt;
}

/// The cell's number, if it is one with this decimal mark. Digits alone give an exact integer if they fit i64 or u64.
inline std::optional<Scalar> parse_number(std::string_view cell, char decimal_mark) {
  if (equals_in_any_case(cell, "true")) return 1;
  if (equals_in_any_case(cell, "false")) return 0;
  std::string plain;  // The number as std::from_chars expects it.
  if (take(cell, "-") || take(cell, "\u2212")) plain += '-';
  if (plain.empty() && take(cell, "+") && cell.starts_with('-')) return {};
  const std::string_view digits = take_while(cell, is_digit);
  plain += digits;
  // Thousands may be grouped, with the same separator throughout.
  if (!cell.empty() && !digits.empty() && digits.size() <= 3 && digits[0] != '0' && cell[0] != decimal_mark) {
    const std::string_view groups = cell;
    for (const std::string_view separator : {",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"}) {
      for (std::string_view rest = groups; take(rest, separator) && take_while(rest, is_digit).size() == 3;
           cell = rest) {
        plain += cell.substr(separator.size(), 3);
      }
    }
  }
  if (cell.empty() && plain != "-0") {
    if (const auto integer = parse_as<int64_t>(plain)) return *integer;
    if (const auto integer = parse_as<uint64_t>(plain)) return *integer;
  }
  if (decimal_mark == ',' && cell.starts_with('.')) return {};
  if (decimal_mark == ',' && cell.size() > 1 && is_digit(cell[1]) && take(cell, ",")) plain += '.';
  return parse_as<double>(plain += cell);
}

/// Whether the cell is a number with either decimal mark.
inline bool is_number(std::string_view cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

}  // namespace reel::io::csv
