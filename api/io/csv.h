// Tables of numbers in text files, as people and spreadsheets save them. docs/files.md has the rules.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "reel/core/default_dtype.h"
#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::io {

/// Options that are not set are worked out from the file. If the file can be read in two ways, the error names the
/// option to set.
struct CsvOptions {
  /// By default it is detected among comma, semicolon, tab, '|' and ' '. A ' ' stands for any run of spaces.
  std::optional<char> delimiter = {};

  /// '.' or ','. The other of the two may group thousands.
  std::optional<char> decimal_mark = {};

  /// The number of lines above the table.
  std::optional<int64_t> skip_lines = {};

  /// Whether the table's first row holds the names of the columns.
  std::optional<bool> header = {};

  /// The columns to load, in this order, each given by its name or by its position from 0. The other columns may hold
  /// any text. By default all columns are loaded.
  std::vector<std::variant<int64_t, std::string>> columns = {};

  /// The value of an empty cell, or of a cell such as NA. If this is not set, such a cell is an error.
  std::optional<double> missing = {};

  /// The dtype of the values. Integer dtypes are read exactly. A number that does not fit is an error, and so is a
  /// fraction for an integer dtype. It is also an error if two different integers of a column round to the same value.
  DType dtype = default_dtype();

  /// Whether to skip rows such as `,,`, which a spreadsheet saves for its empty rows. Otherwise they hold missing
  /// values. Blank lines are always skipped.
  bool skip_empty_rows = false;
};

struct Table {
  Tensor values;                   ///< [rows, columns], on the default device.
  std::vector<std::string> names;  ///< The columns' names. It is empty if the file has no header.

  /// Returns a view of the column with this name. Throws unless exactly one column has the name.
  Tensor column(std::string_view name) const;
};

/// Loads a table of numbers. The file is decoded by `decode_text`, so it may be UTF-8 or UTF-16. An error gives the
/// line and the column, counted from 1.
Table load_csv(const std::filesystem::path& path, const CsvOptions& options = {});

}  // namespace reel::io

#pragma GCC visibility pop
