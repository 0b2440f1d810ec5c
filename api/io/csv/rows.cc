#include "reel/io/csv/rows.h"

#include <algorithm>

#include "reel/io/file/contents.h"

namespace reel::io::csv {
namespace {

constexpr size_t npos = std::string_view::npos;

bool ends_line(char c) { return c == '\n' || c == '\r'; }

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces[] = {" ", "\t", "\u00a0"};
  for (size_t before = npos; before != text.size();) {
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

// The position of the quote that closes the one at the start.
size_t closing_quote(std::string_view text) {
  size_t at = text.find('"', 1);
  while (at != npos && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

size_t Row::filled() const { return cells.size() - std::ranges::count(cells, ""); }

size_t Row::extent() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

std::string Row::describe(size_t column) const {
  return message("line {}, column {}: {}", line, column + 1, excerpt((*this)[column]));
}

bool Rows::next(Row& row) {
  while (!at_end()) {
    read_row(row);
    if (row.extent() > 0) return true;
    if (keeps_empty_cells && (row.cells.size() > 1 || row.has_quotes)) return true;
  }
  return false;
}

void Rows::skip_empty_rows() {
  Row row;
  for (Rows ahead = *this; !ahead.at_end(); *this = ahead) {
    ahead.read_row(row);
    if (row.extent() > 0) return;
  }
}

std::string_view Rows::skip_line() {
  const std::string_view line = read_until('\n');
  end_line();
  return line;
}

void Rows::read_row(Row& row) {
  row.line = line_;
  row.cells.clear();
  row.is_unclosed = row.has_quotes = false;
  row.is_comment = rest_.starts_with('#') && (rest_.size() == 1 || rest_[1] == ' ' || ends_line(rest_[1]));
  if (row.is_comment) rest_.remove_prefix(1);
  row.cells.push_back(read_cell(row));
  while (rest_.starts_with(delimiter)) {
    rest_.remove_prefix(1);
    row.cells.push_back(read_cell(row));
  }
  end_line();
}

std::string_view Rows::read_cell(Row& row) {
  skip_spaces();
  if (!rest_.starts_with('"') || row.is_comment) return trimmed(read_until(delimiter));
  row.has_quotes = true;
  const std::string_view start = rest_;
  if (const size_t close = closing_quote(start); close != npos) {
    int64_t breaks = 0;
    for (size_t i = 0; i < close; ++i) breaks += start[i] == '\n' || (start[i] == '\r' && start[i + 1] != '\n') ? 1 : 0;
    rest_.remove_prefix(close + 1);
    const std::string_view after = read_until(delimiter);
    if (trimmed(after).empty()) {
      line_ += breaks;
      return trimmed(start.substr(1, close - 1));
    }
    // With more text after them, the quotes are part of the cell. One on a later line opens another cell.
    if (breaks == 0) return trimmed(start.substr(0, close + 1 + after.size()));
  }
  rest_ = start;
  row.is_unclosed = true;
  return read_until('\n');
}

std::string_view Rows::read_until(char stop) {
  const size_t end = std::ranges::find_if(rest_, [&](char c) { return c == stop || ends_line(c); }) - rest_.begin();
  return std::exchange(rest_, rest_.substr(end)).substr(0, end);
}

void Rows::skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

void Rows::end_line() {
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
  ++line_;
}

std::string name_in(std::string_view cell) {
  std::string name;
  for (size_t i = 0; i < cell.size(); i += cell.substr(i).starts_with("\"\"") ? 2 : 1) name += cell[i];
  return name;
}

}  // namespace reel::io::csv
