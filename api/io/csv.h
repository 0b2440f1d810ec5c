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

/// What is not given is worked out from the file. Where the file allows two readings, an error names the option to set.
struct CsvOptions {
  /// Found among comma, semicolon, tab, '|' and ' ', which stands for any run of spaces.
  std::optional<char> delimiter = {};

  /// '.' or ','. The other one may then group thousands.
  std::optional<char> decimal_mark = {};

  /// The number of lines above the table, and whether its first row holds names.
  std::optional<int64_t> skip_lines = {};
  std::optional<bool> header = {};

  /// The columns to take, in this order, each by its name or its position from 0. The others may hold any text.
  std::vector<std::variant<int64_t, std::string>> columns = {};

  /// What an empty cell, or one such as NA, stands for. Without this it is an error.
  std::optional<double> missing = {};

  /// A number that does not fit is an error, as a fraction is for an integer dtype. So are two different integers of a
  /// column that would be rounded to the same value.
  DType dtype = default_dtype();

  /// Whether rows such as `,,`, which a spreadsheet saves for its empty rows, are left out. Otherwise their values are
  /// missing. Blank lines are always left out.
  bool skip_empty_rows = false;
};

struct Table {
  Tensor values;                   ///< [rows, columns], on the default device.
  std::vector<std::string> names;  ///< One for each column, or none if the file has no header.

  /// A view of the one column that has this name.
  Tensor column(std::string_view name) const;
};

/// Reads UTF-8, or UTF-16 with a byte-order mark. An error gives the line and the column, which count from 1.
Table load_csv(const std::filesystem::path& path, const CsvOptions& options = {});

}  // namespace reel::io

#pragma GCC visibility pop
