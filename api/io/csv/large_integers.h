// Finds different integers, such as times or identifiers, that a floating-point dtype would round to the same value.
#pragma once

#include <cmath>
#include <map>
#include <string_view>
#include <vector>

#include "reel/core/dtype.h"
#include "reel/io/csv/rows.h"

namespace reel::io::csv {

class LargeIntegers {
 public:
  LargeIntegers(DType dtype, char decimal_mark);

  /// Takes each cell with its number. The text must outlive this.
  void note(const Row& row, size_t column, double number) {
    if (std::abs(number) >= first_with_gap_) note_large(row, column, number);
  }

  /// Throws if two integers of one column would become equal.
  void require_distinct();

 private:
  struct Cell {
    double number;
    std::string_view text;
    int64_t line;
  };

  void note_large(const Row& row, size_t column, double number);

  DType dtype_;
  char decimal_mark_;
  double first_with_gap_;  // The dtype holds every integer up to this one, but not the next.
  std::map<size_t, std::vector<Cell>> columns_;
};

}  // namespace reel::io::csv
