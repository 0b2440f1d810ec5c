#include "reel/io/csv.h"

#include <algorithm>
#include <cmath>

#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/csv/layout.h"
#include "reel/io/csv/numbers.h"
#include "reel/io/file/contents.h"

namespace reel::io {
namespace {

void check_options(const CsvOptions& options) {
  if (const char c = options.delimiter.value_or(','); c == '"' || c == '.' || c == '\n' || c == '\r') {
    fail("load_csv: the delimiter cannot be {:?}", c);
  }
  if (const char c = options.decimal_mark.value_or('.'); c != '.' && c != ',') {
    fail("load_csv: the decimal mark is {:?}, but must be '.' or ','", c);
  }
  if (options.skip_lines.value_or(0) < 0)
    fail("load_csv: skip_lines is {}, but must be at least 0", *options.skip_lines);
  for (const auto& column : options.columns) {
    if (options.header == false && std::holds_alternative<std::string>(column)) {
      fail("load_csv: without a header, columns can be chosen only by position");
    }
  }
}

// Whether the dtype keeps the number, but for rounding a float.
bool fits(const Scalar& number, DType dtype) {
  const double value = number.real();
  if (dtype == DType::boolean) return value == 0 || value == 1;
  if (is_integer(dtype)) {
    const bool exact = number.kind() != DTypeKind::floating || (value == std::trunc(value) && std::abs(value) < 0x1p53);
    return exact && number.fits(dtype);
  }
  const double rounds_to_infinity = dtype == DType::f16 ? 65520 : dtype == DType::bf16 ? 0x1.ffp127 : 0x1.ffffffp127;
  return dtype == DType::f64 || !std::isfinite(value) || std::abs(value) < rounds_to_infinity;
}

Scalar number_at(const csv::Row& row, size_t column, char decimal_mark, const CsvOptions& options) {
  std::optional<Scalar> number = csv::parse_number(row[column], decimal_mark);
  if (options.missing && (number ? std::isnan(number->real()) : csv::is_missing(row[column])))
    number = *options.missing;
  if (number && fits(*number, options.dtype)) return *number;

  const std::string cell = row.describe(column);
  if (number) fail("{} stands for {}, which does not fit {}; set .dtype", cell, number->real(), options.dtype);
  if (csv::is_missing(row[column])) fail("{} is a missing value; set .missing to the number that it stands for", cell);
  if (csv::is_number(row[column])) fail("{} is no number with the decimal mark '{}' of this file", cell, decimal_mark);
  fail(
      "{} is no number; correct it, leave its column out of .columns, or say where the table starts with .skip_lines "
      "and .header",
      cell);
}

void check_width(const csv::Row& row, const csv::Layout& layout, size_t needed) {
  if (row.is_unclosed) fail("{} opens a quote that is never closed", row.describe(row.cells.size() - 1));
  if (row.cells.size() < needed) {
    fail("line {}, column {}: the row ends, but the table has {} columns", row.line, row.cells.size() + 1, needed);
  }
  for (size_t column = 0; column < row.cells.size(); ++column) {
    if (row[column].empty() || (column < layout.known.size() && layout.known[column])) continue;
    fail("{} lies outside the table's columns; check the row, or set .delimiter or .skip_lines", row.describe(column));
  }
}

// `T` is wide enough for every dtype of its kind.
template <class T>
Tensor read_values(const csv::Layout& layout, const CsvOptions& options) {
  const size_t needed = layout.known.rend() - std::find(layout.known.rbegin(), layout.known.rend(), true);
  std::vector<T> values;
  csv::Rows rows = layout.data;
  rows.keeps_empty_cells = options.missing.has_value();
  size_t end = 0;  // Of the last row that holds something. A spreadsheet saves empty ones above and below a table.
  for (csv::Row row; rows.next(row);) {
    if (row.is_comment || (row.extent() == 0 && (end == 0 || row.cells.size() < needed))) continue;
    check_width(row, layout, needed);
    if (row.extent() > 0) end = values.size() + layout.columns.size();
    for (const size_t column : layout.columns) {
      const Scalar number = number_at(row, column, layout.decimal_mark, options);
      if constexpr (std::is_integral_v<T>) {
        values.push_back(number.integer());
      } else {
        values.push_back(number.real());
      }
    }
  }
  values.resize(end);
  const Shape shape{std::ssize(values) / std::ssize(layout.columns), std::ssize(layout.columns)};
  const Tensor wide = borrow_memory(TensorSpec::row_major("load_csv", shape, dtype_of<T>()), values.data(), nullptr);
  return placed_on(copy_as(wide, TensorSpec::row_major("load_csv", shape, options.dtype)), default_device());
}

}  // namespace

Tensor Table::column(std::string_view name) const {
  if (const auto count = std::ranges::count(names, name); count != 1) {
    fail("column: the table has {} columns called {}; its names are {}", count, excerpt(name), excerpts(names));
  }
  return values[{ellipsis, std::ranges::find(names, name) - names.begin()}];
}

Table load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  check_options(options);
  return reading("load_csv", path, [&]() -> Table {
    const Contents contents = open_contents(path);
    reject_other_formats(contents.bytes);
    std::string_view text = contents.bytes;
    std::string converted;
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
      const std::optional<std::string> decoded = to_utf8(text, "UTF-16");
      if (!decoded) fail("it starts as UTF-16, but is not; save it as UTF-8");
      text = converted = *decoded;
    }
    if (text.starts_with("\ufeff")) text.remove_prefix(3);
    if (text.find('\0') != std::string_view::npos) fail("it is not UTF-8 text: it holds a zero byte");
    csv::Layout layout = csv::find_layout(text, options);
    Tensor values =
        is_floating(options.dtype) ? read_values<double>(layout, options) : read_values<int64_t>(layout, options);
    return {std::move(values), std::move(layout.names)};
  });
}

}  // namespace reel::io
