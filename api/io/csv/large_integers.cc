#include "reel/io/csv/large_integers.h"

#include <algorithm>
#include <ranges>

#include "reel/core/tensor_memory.h"
#include "reel/io/csv/numbers.h"
#include "reel/io/file/contents.h"
#include "reel/ops/dtype_info.h"

namespace reel::io::csv {
namespace {

// From here on every double is whole, and only the text tells integers from each other and from other numbers.
constexpr double beyond_double = 0x1p53;

bool have_same_digits(std::string_view a, std::string_view b) {
  constexpr auto digits = std::views::filter([](char c) { return c >= '0' && c <= '9'; });
  return std::ranges::equal(a | digits, b | digits);
}

std::vector<double> rounded(const std::vector<double>& numbers, DType dtype) {
  const auto spec = [&](DType of) { return TensorSpec::row_major("load_csv", {std::ssize(numbers)}, of); };
  const Tensor narrow = copy_as(borrow_memory(spec(DType::f64), numbers.data(), nullptr), spec(dtype));
  const Tensor wide = copy_as(narrow, spec(DType::f64));
  const auto* first = static_cast<const double*>(wide.node().data);
  return {first, first + numbers.size()};
}

}  // namespace

LargeIntegers::LargeIntegers(DType dtype, char decimal_mark)
    : dtype_(dtype),
      decimal_mark_(decimal_mark),
      first_with_gap_(is_floating(dtype) ? 2 / finfo(dtype).eps : INFINITY) {}

void LargeIntegers::note_large(const Row& row, size_t column, double number) {
  const std::string_view text = row[column];
  if (number != std::trunc(number) || !std::isfinite(number) || is_missing(text)) return;
  const auto is_of_real = [&](char c) { return c == decimal_mark_ || c == 'e' || c == 'E'; };
  if (std::abs(number) >= beyond_double && std::ranges::any_of(text, is_of_real)) return;
  columns_[column].push_back({number, text, row.line});
}

void LargeIntegers::require_distinct() {
  for (auto& [column, cells] : columns_) {
    std::ranges::stable_sort(cells, {}, &Cell::number);
    std::vector<double> numbers(cells.size());
    std::ranges::transform(cells, numbers.begin(), &Cell::number);
    numbers = rounded(numbers, dtype_);
    for (size_t i = 1; i < cells.size(); ++i) {
      if (numbers[i - 1] != numbers[i]) continue;
      const auto [first, second] = std::ranges::minmax(cells[i - 1], cells[i], {}, &Cell::line);
      const bool is_exact = std::abs(first.number) < beyond_double;
      if (first.number == second.number && (is_exact || have_same_digits(first.text, second.text))) continue;
      fail(
          "line {}, column {}: {} and the {} of line {} would both be {:.0f} in {}; set .dtype to {}, or leave the "
          "column "
          "out of .columns",
          second.line, column + 1, excerpt(second.text), excerpt(first.text), first.line, numbers[i], dtype_,
          is_exact ? "f64 or i64" : "i64");
    }
  }
}

}  // namespace reel::io::csv
