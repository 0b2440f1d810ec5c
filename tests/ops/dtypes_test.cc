// Promotion, conversion, and arithmetic at the ends of the integer dtypes.
#include "tests/ops/dtypes.h"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <fstream>
#include <iterator>
#include <limits>
#include <sstream>

#include "reel/reel.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

std::vector<std::string> read_words(std::istream& file) {
  std::string line;
  std::getline(file, line);
  std::istringstream words(line);
  return {std::istream_iterator<std::string>(words), {}};
}

// A heading of tests/ops/reference/promotion.txt.
Operand operand_named(const std::string& name) {
  if (name == "true") return true;
  if (name == "2") return 2;
  if (name == "2.5") return 2.5;
  return name.ends_with("[]") ? ones({}, dtype_named(name.substr(0, name.size() - 2))) : ones({2}, dtype_named(name));
}

int64_t lowest(DType dtype) { return is_unsigned_integer(dtype) ? 0 : INT64_MIN >> (64 - 8 * itemsize(dtype)); }
uint64_t highest(DType dtype) {
  return UINT64_MAX >> (64 - 8 * itemsize(dtype) + (is_unsigned_integer(dtype) ? 0 : 1));
}

// The nearest value of a floating-point dtype, with ties to even.
long double rounded(long double value, DType dtype) {
  if (!std::isfinite(value) || value == 0) return value;
  const FloatFormat format = format_of(dtype);
  const long double spacing = format.spacing_at(value);
  const long double nearest = std::nearbyint(value / spacing) * spacing;
  return std::abs(nearest) < format.overflow() ? nearest : value * inf;
}

// What astype promises. A long double holds every value of every dtype.
long double converted(long double value, DType from, DType to) {
  if (to == DType::boolean) return value != 0 ? 1 : 0;
  if (is_floating(to)) return rounded(value, to);
  if (std::isnan(value)) return 0;
  if (is_floating(from)) return std::clamp<long double>(std::trunc(value), lowest(to), highest(to));
  const long double period = 1.0L + highest(to) - lowest(to), rest = std::fmod(value, period);
  return rest < lowest(to) ? rest + period : rest > highest(to) ? rest - period : rest;
}

std::vector<long double> exact_values(const Tensor& x) {
  if (is_floating(x.dtype())) {
    const std::vector<double> values = x.to_vector<double>();
    return {values.begin(), values.end()};
  }
  if (is_unsigned_integer(x.dtype())) {
    const std::vector<uint64_t> values = x.to_vector<uint64_t>();
    return {values.begin(), values.end()};
  }
  const std::vector<int64_t> values = x.to_vector<int64_t>();
  return {values.begin(), values.end()};
}

// Values at and around the ends of every dtype: enough of them for whole vectors and a tail.
Tensor edge_values(DType dtype) {
  std::vector<double> values = {0,
                                0.4,
                                0.6,
                                1,
                                1.5,
                                2.5,
                                127,
                                128,
                                255,
                                255.9,
                                256,
                                257,
                                259,
                                2049,
                                2051,
                                32767,
                                32768,
                                65504,
                                65519,
                                65520,
                                0x1p24 + 1,
                                0x1p31 - 1,
                                0x1p31,
                                0x1p32,
                                0x1p62,
                                0x1p63,
                                1e19,
                                3.4e38,
                                1e39,
                                1e300,
                                6e-8,
                                2e-8,
                                1e-40,
                                1e-46,
                                1e-310,
                                inf,
                                nan,
                                65535,
                                65536,
                                0x1p32 - 1,
                                0x1p64 - 0x1p11,
                                0x1p64};
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return from_vector(values).astype(is_integer(dtype) ? DType::i64 : dtype).astype(dtype);
}

void check_conversion(const Tensor& x, DType to) {
  const Tensor result = x.astype(to);
  CHECK(result.dtype() == to);
  const std::vector<long double> values = exact_values(x);
  const std::vector<long double> actual = exact_values(result);
  std::vector<long double> wrongly_converted;
  for (size_t i = 0; i < values.size(); ++i) {
    const long double expected = converted(values[i], x.dtype(), to);
    if (actual[i] != expected && !(std::isnan(actual[i]) && std::isnan(expected))) {
      wrongly_converted.push_back(values[i]);
    }
  }
  CAPTURE(x.dtype(), to, wrongly_converted);
  CHECK(wrongly_converted.empty());
}

TEST_CASE("vectors, 0-d tensors and numbers are promoted as in PyTorch") {
  std::ifstream file("tests/ops/reference/promotion.txt");
  const std::vector<std::string> headings = read_words(file);
  constexpr size_t tensor_operands = 20;  // A vector and a 0-d tensor of each dtype but u16, u32 and u64.
  for (size_t row = 0; row < tensor_operands; ++row) {
    const std::vector<std::string> cells = read_words(file);
    REQUIRE(cells.size() > tensor_operands);
    for (size_t column = 1; column < cells.size(); ++column) {
      INFO(cells[0] << " with " << headings.at(column));
      const Operand a = operand_named(cells[0]);
      const Operand b = operand_named(headings[column]);
      const DType expected = dtype_named(cells[column]);
      CHECK((a + b).dtype() == expected);
      CHECK((b * a).dtype() == expected);
      CHECK(maximum(a, b).dtype() == expected);
      CHECK(where(tensor(true), b, a).dtype() == expected);
      CHECK((a / b).dtype() == (is_floating(expected) ? expected : DType::f32));
      CHECK((a < b).dtype() == DType::boolean);
    }
  }
}

TEST_CASE("mixed operands are converted before the op") {
  expect_equal(tensor({200}, DType::u8) + tensor({100}, DType::i8), tensor({300}, DType::i16));
  expect_equal(tensor({255}, DType::u8) > tensor({-1}, DType::i8), tensor({true}));
  expect_equal(tensor({1, 2}) < 1.5, tensor({true, false}));
  expect_equal(tensor({1.0}, DType::f64) * 0.1, tensor({0.1}, DType::f64));
  expect_equal(tensor({INT64_MAX - 1}) + 1, tensor({INT64_MAX}));
  expect_equal(tensor({1024.0}, DType::f16) * 0x1p-30, tensor({0x1p-20}, DType::f16));
  expect_equal(concat({tensor({true}), tensor({2}, DType::i8), tensor({0.5}, DType::f16)}),
               tensor({1.0, 2.0, 0.5}, DType::f16));
}

TEST_CASE("a number beyond an integer dtype compares by its true value") {
  const Tensor x = tensor({0, 44, 255}, DType::u8);
  expect_equal(x == 300, full({3}, false));
  expect_equal(x < 300, full({3}, true));
  expect_equal(x > -1, full({3}, true));
}

TEST_CASE("the gradient of a promoted operand has that operand's dtype") {
  const Tensor a = tensor({1.0, 2.0}, DType::bf16);
  const Tensor b = tensor(3.0, DType::f64);
  GradientTape tape;
  tape.watch(std::tuple{a, b});
  const auto [da, db] = tape.gradient(a * b * tensor({1.0, 2.0}), std::tuple{a, b});
  expect_equal(da, tensor({3.0, 6.0}, DType::bf16));
  expect_equal(db, tensor(5.0, DType::f64));
}

TEST_CASE("astype rounds, saturates and wraps, between every two dtypes") {
  for_each_instruction_set([] {
    for (const DType to : all_dtypes) {
      for (const DType from : all_dtypes) {
        check_conversion(edge_values(from), to);
        check_conversion(edge_values(from)[Slice({}, {}, -2)], to);
      }
    }
  });
}

TEST_CASE("f16 and bf16 have their standard bit patterns") {
  const uint16_t bits[] = {0x0001, 0x3c00, 0x3f80, 0x7bff, 0xfc00, 0xff80};
  CHECK(from_buffer(bits, 5, DType::f16, {-1}).to_vector<double>() == std::vector{0x1p-24, 1.0, 1.875, 65504.0, -inf});
  CHECK(from_buffer(bits, 6, DType::bf16, {-1}).to_vector<double>() ==
        std::vector{0x1p-133, 0x1p-7, 1.0, 0x1.fep120, -0x1p121, -inf});
}

TEST_CASE("integer arithmetic wraps") {
  for (const DType dtype : integer_dtypes) {
    CAPTURE(dtype);
    const Tensor low = full({67}, lowest(dtype), dtype);
    const Tensor high = full({67}, highest(dtype), dtype);
    expect_equal(high + 1, low);
    expect_equal(low - 1, high);
    expect_equal(high * high, ones_like(high));
    expect_equal(pow(high, 4), ones_like(high));
    expect_equal(matmul(high, high), tensor(67, dtype));
    expect_equal(-low, low);
    expect_equal(abs(low), low);
    if (is_unsigned_integer(dtype)) continue;
    expect_equal(floor_divide(low, -1), low);
    expect_equal(low % -1, zeros_like(low));
  }
  expect_equal(sum(tensor({INT64_MAX, int64_t{1}})), tensor(INT64_MIN));
  expect_equal(sum(full({1000}, 127, DType::i8)), tensor(127000));
}

TEST_CASE("division rounds down, and the remainder has the divisor's sign") {
  for (const DType dtype : {DType::i8, DType::i64, DType::f16, DType::f32, DType::f64}) {
    const Tensor a = tensor({-1, 7, -7, 7, -7, -6}, dtype);
    const Tensor b = tensor({2, 2, 2, -2, -2, 3}, dtype);
    expect_equal(floor_divide(a, b), tensor({-1, 3, -4, -4, 3, -2}, dtype));
    expect_equal(a % b, tensor({1, 1, 1, -1, -1, 0}, dtype));
  }
  expect_equal(floor_divide(tensor(INT64_MAX), 2), tensor(INT64_MAX / 2));
  // 0.1 is a little more than a tenth, though the rounded quotient is 10.
  expect_equal(floor_divide(tensor(1.0, DType::f64), 0.1), tensor(9.0, DType::f64));
  expect_equal(tensor({1, -1, 0}) / 0, tensor({inf, -inf, nan}));
}

}  // namespace
}  // namespace reel::testing
