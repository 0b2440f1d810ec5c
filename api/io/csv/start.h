// Finds where the table starts in a CSV file: below any titles, and with or without a header.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reel/io/csv.h"
#include "reel/io/csv/rows.h"

namespace reel::io::csv {

struct Start {
  std::optional<Row> header;
  Rows data;  ///< What follows it.
};

Start find_start(Rows rows, const CsvOptions& options);

/// The first rows that are not comments, by which the whole table is judged.
std::vector<Row> sample_of(Rows rows);

/// How many of a row's cells hold numbers, and how many hold other text. Missing values are neither.
struct Tally {
  /// Of the `chosen` cells, or of all.
  explicit Tally(const Row& row, const std::vector<size_t>& chosen = {});

  bool is_text() const { return numbers == 0 && texts > 0; }

  size_t numbers = 0;
  size_t texts = 0;
  size_t digits = 0;  ///< The length of the numbers together.
};

}  // namespace reel::io::csv
