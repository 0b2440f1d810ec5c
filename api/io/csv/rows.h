// Cuts the text of a CSV file into rows of cells.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::io::csv {

struct Row {
  int64_t line = 0;                     ///< Where it starts, from 1.
  std::vector<std::string_view> cells;  ///< Without the quotes and the spaces around them.

  /// The cell, or an empty one beyond the end.
  std::string_view operator[](size_t column) const { return column < cells.size() ? cells[column] : ""; }

  /// The number of cells that are not empty; and of all cells up to the last such one.
  size_t filled() const;
  size_t extent() const;

  /// "line 3, column 2: 'abc'", to open a message.
  std::string describe(size_t column) const;

  /// Whether its line starts with "# ", which is not part of the first cell.
  bool is_comment = false;

  /// Whether its last cell opens a quote that nothing closes.
  bool is_unclosed = false;

  /// Whether any of its cells is in quotes.
  bool has_quotes = false;
};

/// A position in a text. A copy goes on by itself.
class Rows {
 public:
  explicit Rows(std::string_view text) : rest_(text) {}

  char delimiter = ',';

  /// Whether a line such as `,,` or `""` counts as a row.
  bool keeps_empty_cells = false;

  /// Reads the next row that has something in a cell. Returns false at the end.
  bool next(Row& row);

  /// Passes over the rows ahead that have nothing in any cell.
  void skip_empty_rows();

  /// Passes over a line, whatever quotes it holds, and returns it.
  std::string_view skip_line();
  bool at_end() const { return rest_.empty(); }

 private:
  void read_row(Row& row);
  std::string_view read_cell(Row& row);
  std::string_view read_until(char stop);
  void skip_spaces();
  void end_line();

  std::string_view rest_;
  int64_t line_ = 1;
};

/// A cell as a name: each doubled quote is one.
std::string name_in(std::string_view cell);

}  // namespace reel::io::csv
