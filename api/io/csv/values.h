// Turns the rows of a CSV file into a tensor.
#pragma once

#include "reel/io/csv/layout.h"

namespace reel::io::csv {

/// The chosen columns, on the CPU. An error gives the line and the column.
Tensor read_values(const Layout& layout, const CsvOptions& options);

}  // namespace reel::io::csv
