// Works out the delimiter, header, columns and decimal mark of a CSV file, where the options do not give them.
#pragma once

#include "reel/io/csv.h"
#include "reel/io/csv/cells.h"

namespace reel::io::csv {

struct Layout {
  Row header;                        ///< The data lies below it. It has no cells if the table has no header.
  std::vector<bool> in_table = {};   ///< For each column up to the table's last: whether its cells may be filled.
  std::vector<size_t> columns = {};  ///< The columns to load.
  std::vector<std::string> names = {};
  char decimal_mark = '.';
};

/// Throws if the file can be read in two ways. The text must outlive the result.
Layout find_layout(std::string_view text, const CsvOptions& options);

}  // namespace reel::io::csv
