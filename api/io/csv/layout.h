// Works out how a CSV file is laid out, as far as the options do not say.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reel/io/csv.h"
#include "reel/io/csv/rows.h"

namespace reel::io::csv {

struct Layout {
  Rows data;  ///< At the first row of numbers.

  /// Each row has cells up to the last of `columns`. One that is not in `known` is empty.
  std::vector<size_t> columns = {};
  std::vector<bool> known = {};

  std::vector<std::string> names = {};
  char decimal_mark = '.';
};

/// Throws where there are two readings. The text must outlive the result.
Layout find_layout(std::string_view text, const CsvOptions& options);

}  // namespace reel::io::csv
