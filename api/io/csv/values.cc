#include "reel/io/csv/values.h"

#include <algorithm>
#include <cmath>

#include "reel/core/tensor_memory.h"
#include "reel/io/csv/large_integers.h"
#include "reel/io/csv/numbers.h"
#include "reel/io/file/contents.h"
#include "reel/io/file/elements.h"
#include "reel/io/file/room.h"

namespace reel::io::csv {
namespace {

// Whether the dtype keeps the number, but for rounding a float.
bool fits(const Scalar& number, DType dtype) {
  const double value = number.real();
  if (dtype == DType::boolean) return value == 0 || value == 1;
  if (is_integer(dtype)) {
    const bool exact = number.kind() != DTypeKind::floating || (value == std::trunc(value) && std::abs(value) < 0x1p53);
    return exact && number.fits(dtype);
  }
  // The narrow ones are rounded to f32 first.
  const double rounds_to_infinity = dtype == DType::f16    ? 0x1.ffdfffp15
                                    : dtype == DType::bf16 ? 0x1.feffffp127
                                                           : 0x1.ffffffp127;
  return dtype == DType::f64 || !std::isfinite(value) || std::abs(value) < rounds_to_infinity;
}

Scalar number_at(const Row& row, size_t column, char decimal_mark, const CsvOptions& options) {
  std::optional<Scalar> number = parse_number(row[column], decimal_mark);
  if (options.missing && (number ? std::isnan(number->real()) : is_missing(row[column]))) number = *options.missing;
  if (number && fits(*number, options.dtype)) return *number;

  const std::string cell = row.describe(column);
  if (number) fail("{} stands for {}, which does not fit {}; set .dtype", cell, number->real(), options.dtype);
  if (is_missing(row[column])) fail("{} is a missing value; set .missing to the number that it stands for", cell);
  if (is_number(row[column])) fail("{} is no number with the decimal mark '{}' of this file", cell, decimal_mark);
  fail(
      "{} is no number; correct it, leave its column out of .columns, or say where the table starts with .skip_lines "
      "and .header",
      cell);
}

void check_width(const Row& row, const Layout& layout, size_t needed) {
  if (row.is_unclosed) fail("{} opens a quote that is never closed", row.describe(row.cells.size() - 1));
  if (row.cells.size() < needed) {
    fail("line {}, column {}: the row ends after {}, but the table has {} columns", row.line, row.cells.size() + 1,
         excerpt(row.cells.back()), needed);
  }
  for (size_t column = 0; column < row.cells.size(); ++column) {
    if (row[column].empty() || (column < layout.known.size() && layout.known[column])) continue;
    fail("{} lies outside the table's columns; check the row, or set .delimiter or .skip_lines", row.describe(column));
  }
}

// Collects values as `Wide`, which holds every dtype of its kind, and converts them a block at a time to save memory.
template <class Wide>
class Collector {
 public:
  explicit Collector(DType dtype) : dtype_(dtype) {}

  void add(const Scalar& number) {
    if constexpr (std::is_integral_v<Wide>) {
      pending_.push_back(number.integer());
    } else {
      pending_.push_back(number.real());
    }
    if (pending_.size() == block_size) convert_pending();
  }

  Tensor joined(const Shape& shape) {
    convert_pending();
    const TensorSpec spec = TensorSpec::row_major("load_csv", shape, dtype_);
    require_room(spec.bytes());
    Tensor all = allocate(spec);
    std::byte* next = bytes_of(all).data();
    for (const Tensor& block : blocks_) next = std::ranges::copy(bytes_of(block), next).out;
    return all;
  }

 private:
  static constexpr size_t block_size = 1 << 14;  // Too few to wake other threads for.

  void convert_pending() {
    if (pending_.empty()) return;
    const auto spec = [&](DType dtype) { return TensorSpec::row_major("load_csv", {std::ssize(pending_)}, dtype); };
    blocks_.push_back(copy_as(borrow_memory(spec(dtype_of<Wide>()), pending_.data(), nullptr), spec(dtype_)));
    pending_.clear();
  }

  DType dtype_;
  std::vector<Wide> pending_;
  std::vector<Tensor> blocks_;
};

// Whether a row of empty cells is a spreadsheet's, below its table. To leave those out moves no other row.
bool is_below_table(const Row& row, Rows rest) {
  if (row.has_quotes) return false;
  for (Row later; rest.next(later);) {
    if (!later.is_comment && (later.extent() > 0 || later.has_quotes)) return false;
  }
  return true;
}

template <class Wide>
Tensor read_as(const Layout& layout, const CsvOptions& options) {
  const size_t needed = layout.known.rend() - std::find(layout.known.rbegin(), layout.known.rend(), true);
  Collector<Wide> values(options.dtype);
  LargeIntegers integers(options.dtype, layout.decimal_mark);
  int64_t count = 0;
  Rows rows = layout.data;
  rows.keeps_empty_cells = !options.skip_empty_rows;
  for (Row row; rows.next(row);) {
    if (row.is_comment) continue;
    if (row.extent() > 0) {
      check_width(row, layout, needed);
    } else if (!options.missing) {
      if (is_below_table(row, rows)) break;
      fail("line {} has only empty cells; set .missing if they are missing values, or .skip_empty_rows to leave it out",
           row.line);
    }
    for (const size_t column : layout.columns) {
      const Scalar number = number_at(row, column, layout.decimal_mark, options);
      values.add(number);
      integers.note(row, column, number.real());
    }
    ++count;
  }
  integers.require_distinct();
  return values.joined({count, std::ssize(layout.columns)});
}

}  // namespace

Tensor read_values(const Layout& layout, const CsvOptions& options) {
  return is_floating(options.dtype) ? read_as<double>(layout, options) : read_as<int64_t>(layout, options);
}

}  // namespace reel::io::csv
