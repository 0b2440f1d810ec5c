#include "reel/io/csv.h"

#include <bit>
#include <map>
#include <ranges>

#include "reel/core/backend.h"
#include "reel/core/default_device.h"
#include "reel/core/tensor_memory.h"
#include "reel/io/bytes.h"
#include "reel/io/csv/layout.h"
#include "reel/io/file/elements.h"

namespace reel::io {
namespace csv {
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

void check_width(const Row& row, const std::vector<bool>& in_table) {
  if (row.is_unclosed) fail("{} opens a quote that is never closed", row.describe(row.cells.size() - 1));
  if (row.cells.size() < in_table.size()) {
    fail("line {}, column {}: the row ends after {}, but the table has {} columns", row.line, row.cells.size() + 1,
         excerpt(row.cells.back()), in_table.size());
  }
  for (size_t column = 0; column < row.cells.size(); ++column) {
    if (row[column].empty() || (column < in_table.size() && in_table[column])) continue;
    fail("{} lies outside the table's columns; check the row, or set .delimiter or .skip_lines", row.describe(column));
  }
}

// Whether the dtype holds the number: exactly for bool and integers, and after rounding for floats.
bool fits(const Scalar& number, DType dtype) {
  const double value = number.real();
  if (dtype == DType::boolean) return value == 0 || value == 1;
  if (!number.fits(dtype)) return false;
  if (is_half(dtype)) return Scalar(static_cast<float>(value)).fits(dtype);  // The conversion goes through f32.
  return is_floating(dtype) || number.kind() == DTypeKind::integer ||
         (value == std::trunc(value) && std::abs(value) < 0x1p53);
}

Scalar number_at(const Row& row, size_t column, char decimal_mark, const CsvOptions& options) {
  std::optional<Scalar> number = parse_number(row[column], decimal_mark);
  if (options.missing && (number ? std::isnan(number->real()) : is_missing(row[column]))) number = *options.missing;
  if (number && fits(*number, options.dtype)) return *number;

  const std::string cell = row.describe(column);
  if (number && is_integer(options.dtype) && number->fits(options.dtype) && std::abs(number->real()) >= 0x1p53) {
    fail("{} may have been rounded: write an integer of 2^53 or more with digits alone, or set .dtype to f64", cell);
  }
  if (number) fail("{} stands for {}, which does not fit {}; set .dtype", cell, number->to_string(), options.dtype);
  if (is_missing(row[column])) fail("{} is a missing value; set .missing to the number that it stands for", cell);
  if (is_number(row[column])) fail("{} is no number with the decimal mark '{}' of this file", cell, decimal_mark);
  fail(
      "{} is no number; correct it, leave its column out of .columns, or say where the table starts with .skip_lines "
      "and .header",
      cell);
}

// An integer, such as a time or an identifier, that is too large for the floating-point dtype to be sure to hold it.
struct LargeInteger {
  double value;
  std::string_view text;
  int64_t line;

  // From 2^53 on every double is whole, so only the text tells integers from each other and from other numbers.
  bool is_exact() const { return std::abs(value) < 0x1p53; }
  auto digits() const { return std::views::filter(text, is_digit); }

  double rounded_to(DType dtype) const {
    const int shift = detail::info(dtype).digits - 1 - std::ilogb(value);
    return std::ldexp(std::nearbyint(std::ldexp(is_half(dtype) ? static_cast<float>(value) : value, shift)), -shift);
  }
};

// Throws if the dtype would round two different integers of a column to the same value.
void require_distinct(std::vector<LargeInteger>& integers, size_t column, DType dtype) {
  std::ranges::stable_sort(integers, {}, &LargeInteger::value);
  for (size_t i = 1; i < integers.size(); ++i) {
    const auto [a, b] = std::ranges::minmax(integers[i - 1], integers[i], {}, &LargeInteger::line);
    const bool are_equal = a.value == b.value && (a.is_exact() || std::ranges::equal(a.digits(), b.digits()));
    if (are_equal || a.rounded_to(dtype) != b.rounded_to(dtype)) continue;
    fail(
        "line {}, column {}: {} and the {} of line {} would both be {:.0f} in {}; set .dtype to {}, or leave the "
        "column out of .columns",
        b.line, column + 1, excerpt(b.text), excerpt(a.text), a.line, a.rounded_to(dtype), dtype,
        a.is_exact() ? "f64 or i64" : "i64 or u64");
  }
}

// Returns the table's elements in row-major order, as the bytes of `options.dtype`.
std::string read_elements(const Layout& layout, const CsvOptions& options) {
  const DType dtype = options.dtype;
  std::string elements;
  // Numbers wait here as the bits of an f64 or an i64. They are converted in blocks too small to wake other threads.
  std::vector<int64_t> pending;
  const auto convert_pending = [&] {
    const auto spec = [&](DType of) { return TensorSpec::row_major("load_csv", {std::ssize(pending)}, of); };
    const size_t start = elements.size();
    elements.resize(start + spec(dtype).bytes());
    copy_elements(spec(is_floating(dtype) ? DType::f64 : DType::i64), pending.data(), spec(dtype), &elements[start]);
    pending.clear();
  };
  const double first_large = is_floating(dtype) ? std::ldexp(1.0, detail::info(dtype).digits) : INFINITY;
  const std::string marks_of_real{layout.decimal_mark, 'e', 'E'};
  std::map<size_t, std::vector<LargeInteger>> large;
  int64_t empty_line = 0;  // Rows such as ",," are an error, unless they are a spreadsheet's rows below the table.

  for (Row row = layout.header; row.read();) {
    const bool is_empty = row.extent() == 0, is_blank = is_empty && row.cells.size() == 1 && !row.has_quotes;
    if (row.is_comment || is_blank || (is_empty && options.skip_empty_rows)) continue;
    if (is_empty && !options.missing && empty_line == 0) empty_line = row.line;
    if (empty_line != 0) {
      if (is_empty && !row.has_quotes) continue;
      fail("line {} has only empty cells; set .missing if they are missing values, or .skip_empty_rows to leave it out",
           empty_line);
    }
    if (!is_empty) check_width(row, layout.in_table);
    for (const size_t column : layout.columns) {
      const Scalar number = number_at(row, column, layout.decimal_mark, options);
      const double value = number.real();
      pending.push_back(is_floating(dtype) ? std::bit_cast<int64_t>(value) : number.integer());
      if (pending.size() == 1 << 14) convert_pending();
      if (std::abs(value) < first_large || !std::isfinite(value) || value != std::trunc(value) ||
          is_missing(row[column]))
        continue;
      const LargeInteger integer{value, row[column], row.line};
      if (integer.is_exact() || integer.text.find_first_of(marks_of_real) == std::string::npos)
        large[column].push_back(integer);
    }
  }
  for (auto& [column, integers] : large) require_distinct(integers, column, dtype);
  convert_pending();
  return elements;
}

}  // namespace
}  // namespace csv

Tensor Table::column(std::string_view name) const {
  if (const auto count = std::ranges::count(names, name); count != 1) {
    fail("column: the table has {} columns called {}; its names are {}", count, excerpt(name), excerpts(names));
  }
  return values[{ellipsis, std::ranges::find(names, name) - names.begin()}];
}

Table load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  csv::check_options(options);
  return reading("load_csv", path, [&]() -> Table {
    const InputFile file(path);
    reject_other_formats(file.text(0, telling_bytes));
    const std::string text = decode_text(file.text());
    file.require_unchanged();
    csv::Layout layout = csv::find_layout(text, options);
    const std::string elements = csv::read_elements(layout, options);
    const int64_t columns = std::ssize(layout.columns), rows = elements.size() / itemsize(options.dtype) / columns;
    require_room(elements.size());
    const Tensor values = allocate(TensorSpec::row_major("load_csv", {rows, columns}, options.dtype));
    std::ranges::copy(std::as_bytes(std::span(elements)), bytes_of(values).begin());
    return {placed_on(values, default_device()), std::move(layout.names)};
  });
}

}  // namespace reel::io
