// u16, u32 and u64 at the top of their ranges, and where they meet signed dtypes and C++ numbers. Expected values come
// from C++'s own unsigned arithmetic, or from NumPy. dtypes_test.cc has the conversions between all dtypes.
#include <algorithm>
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <sstream>
#include <utility>
#include <vector>

#include "reel/reel.h"
#include "tests/ops/dtypes.h"
#include "tests/ops/instruction_sets.h"
#include "tests/support/expect.h"

#define EXPECT_ERROR(expression, ...) expect_error([&] { static_cast<void>(expression); }, {__VA_ARGS__})

namespace reel::testing {
namespace {

using In = const Tensor&;
using Binary = std::function<Tensor(In, In)>;

constexpr uint64_t top = UINT64_MAX, high_bit = uint64_t{1} << 63;

Tensor u64(const Literal& values) { return tensor(values, DType::u64); }

// Values at both ends of the range and around its middle, and others with scrambled bits. There are 13 kinds, and each
// comes `run` times in a row, so runs of 1 and of 13 give every pair of kinds. The count leaves a tail for every vector
// width.
template <class T>
std::vector<T> spread(size_t run) {
  constexpr uint64_t most = std::numeric_limits<T>::max();
  constexpr uint64_t edges[] = {0, 1, 2, 15, 63, most / 2, most / 2 + 1, most / 2 + 2, most - 1, most};
  std::vector<T> values(173);
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t choice = i / run % 13;
    values[i] = static_cast<T>(choice < std::size(edges) ? edges[choice] : (i + run) * 0x9e3779b97f4a7c15);
  }
  return values;
}

uint64_t power(uint64_t base, uint64_t exponent) {
  return exponent == 0 ? 1 : power(base * base, exponent / 2) * (exponent % 2 == 1 ? base : 1);
}

Tensor strided(In x) { return stack({x, zeros_like(x)}, 1)[{Slice(), 0}]; }

// Checks eagerly, on strided inputs, and traced.
void expect_everywhere(const Binary& f, In a, In b, In expected) {
  expect_equal(f(a, b), expected);
  expect_equal(f(strided(a), strided(b)), expected);
  expect_equal(trace(f)(a, b), expected);
}

// `formula` computes in 64 bits, and its result is then cut to `Result`.
template <class T, class Result = T>
void expect_formula(const char* name, const Binary& f, uint64_t (*formula)(uint64_t, uint64_t)) {
  INFO(name);
  const std::vector<T> a = spread<T>(1), b = spread<T>(13);
  std::vector<Result> expected(a.size());
  for (size_t i = 0; i < a.size(); ++i) expected[i] = static_cast<Result>(formula(a[i], b[i]));
  expect_everywhere(f, from_vector(a), from_vector(b), from_vector(expected));
}

#define EXPECT_FORMULA(Result, op, formula)                                 \
  expect_formula<TestType, Result>(                                         \
      #op, []([[maybe_unused]] In a, [[maybe_unused]] In b) { return op; }, \
      []([[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b) { return static_cast<uint64_t>(formula); })

TEMPLATE_TEST_CASE("elementwise ops on unsigned integers are those of C++", "", uint16_t, uint32_t, uint64_t) {
  using T = TestType;
  static constexpr uint64_t bits = 8 * sizeof(T), most = std::numeric_limits<T>::max();
  for_each_instruction_set([] {
    EXPECT_FORMULA(T, a * b + a - b, a * b + a - b);
    EXPECT_FORMULA(T, floor_divide(a, b | 1), a / (b | 1));
    EXPECT_FORMULA(T, a % (b | 1), a % (b | 1));
    EXPECT_FORMULA(T, pow(a, b), power(a, b));
    EXPECT_FORMULA(T, maximum(a, b), std::max(a, b));
    EXPECT_FORMULA(T, minimum(a, b), std::min(a, b));
    EXPECT_FORMULA(T, clip(a, 2, most - 1), std::min(std::max(a, uint64_t{2}), most - 1));
    EXPECT_FORMULA(T, -a, -a);
    EXPECT_FORMULA(T, abs(a) + relu(b), a + b);
    EXPECT_FORMULA(T, sign(a), a != 0);
    EXPECT_FORMULA(T, (a & b) ^ ~a, (a & b) ^ ~a);
    EXPECT_FORMULA(T, bitwise_left_shift(a, b), b < bits ? a << b : 0);
    EXPECT_FORMULA(T, bitwise_right_shift(a, b), b < bits ? a >> b : 0);
    EXPECT_FORMULA(bool, a < b, a < b);
    EXPECT_FORMULA(bool, a >= b, a >= b);
    EXPECT_FORMULA(bool, a == most, a == most);
    EXPECT_FORMULA(bool, a > 0, a > 0);
    EXPECT_FORMULA(bool, signbit(a), false);
  });
}

TEMPLATE_TEST_CASE("reductions and sorts of unsigned integers are those of C++", "", uint16_t, uint32_t, uint64_t) {
  using T = TestType;
  using Total = std::conditional_t<sizeof(T) == 8, uint64_t, int64_t>;
  const std::vector<T> values = spread<T>(1);
  std::vector<T> sorted = values;
  std::ranges::sort(sorted);
  std::vector<Total> running(values.size());
  std::inclusive_scan(values.begin(), values.end(), running.begin(), std::plus(), Total{0});
  uint64_t product = 1;
  for (const uint64_t value : values) product *= value | 1;
  const double real_total = std::accumulate(values.begin(), values.end(), 0.0,
                                            [](double total, T value) { return total + static_cast<double>(value); });

  const Tensor x = from_vector(values);
  const auto expect = [&](Tensor (*f)(In), In expected) {
    expect_everywhere([f](In a, In) { return f(a); }, x, x, expected);
  };
  for_each_instruction_set([&] {
    expect([](In a) { return sum(a); }, tensor(running.back(), dtype_of<Total>()));
    expect([](In a) { return prod(a | 1); }, tensor(static_cast<Total>(product), dtype_of<Total>()));
    expect([](In a) { return cumsum(a); }, from_vector(running));
    expect([](In a) { return max(a); }, tensor(sorted.back(), x.dtype()));
    expect([](In a) { return min(a | 1); }, tensor(1, x.dtype()));
    expect([](In a) { return argmax(a); }, tensor(std::ranges::max_element(values) - values.begin()));
    expect([](In a) { return argmin(a); }, tensor(std::ranges::min_element(values) - values.begin()));
    expect([](In a) { return sort(a); }, from_vector(sorted));
    expect([](In a) { return top_k(a, 40).values; },
           from_vector(std::vector<T>(sorted.rbegin(), sorted.rbegin() + 40)));
    expect_close(mean(x), tensor(real_total / static_cast<double>(values.size())));
  });

  const auto repeats = std::ranges::unique(sorted);
  sorted.erase(repeats.begin(), repeats.end());
  expect_equal(unique_values(x), from_vector(sorted));
  expect_equal(searchsorted(from_vector(sorted), from_vector(sorted)), arange(std::ssize(sorted)));
  expect_equal(isin(from_vector(sorted), from_vector(sorted)[Slice(-3, {})]),
               arange(std::ssize(sorted)) >= sorted.size() - 3);
}

TEST_CASE("scatters and segments order and add u64 as unsigned") {
  const Tensor x = u64({top, 1, high_bit, 5}), ids = tensor({0, 0, 1, 1});
  expect_equal(segment_max(x, ids, 3), u64({top, high_bit, 0}));
  expect_equal(segment_sum(x, ids, 3), u64({0, high_bit + 5, 0}));
  expect_equal(segment_sum(tensor({UINT32_MAX, 1, 2, 3}, DType::u32), ids, 2), tensor({int64_t{1} << 32, 5}));
  expect_close(segment_mean(x, ids, 2), tensor({0x1p63, 0x1p62}));
  expect_equal(at(x, Slice()).min(high_bit + 1), u64({high_bit + 1, 1, high_bit, 5}));
  expect_equal(at(x, x > 0).max(high_bit + 1), u64({top, high_bit + 1, high_bit + 1, high_bit + 1}));
  expect_equal(diff(x), u64({2, high_bit - 1, high_bit + 5}));
}

TEST_CASE("a large u64 is rounded once on its way to f32 or f64") {
  std::vector<uint64_t> values = spread<uint64_t>(1);
  // Exactly halfway between two floats, and just above that, where rounding twice would go down.
  for (const uint64_t half_step : {uint64_t{1} << 39, uint64_t{1} << 10}) {
    values.insert(values.begin(), {high_bit + half_step, high_bit + half_step + 1});
  }
  for_each_instruction_set([&] {
    expect_equal(from_vector(values).astype(DType::f32), from_vector(std::vector<float>(values.begin(), values.end())));
    expect_equal(from_vector(values).astype(DType::f64),
                 from_vector(std::vector<double>(values.begin(), values.end())));
  });
}

TEST_CASE("integer dtypes are promoted as in NumPy, except that u64 with a signed dtype is an error") {
  // numpy.promote_types. Where NumPy falls back on f64, Reel throws.
  std::istringstream table(R"(
      u8   u16  u32  u64  i16  i16  i32  i64
      u16  u16  u32  u64  i32  i32  i32  i64
      u32  u32  u32  u64  i64  i64  i64  i64
      u64  u64  u64  u64  f64  f64  f64  f64
      i16  i32  i64  f64  i8   i16  i32  i64
      i16  i32  i64  f64  i16  i16  i32  i64
      i32  i32  i64  f64  i32  i32  i32  i64
      i64  i64  i64  f64  i64  i64  i64  i64)");
  for (const DType left : integer_dtypes) {
    const Tensor a = ones({2}, left);
    for (const DType right : integer_dtypes) {
      CAPTURE(left, right);
      const Tensor b = ones({2}, right);
      std::string name;
      table >> name;
      if (name == "f64") {
        EXPECT_ERROR(a + b, "add:", format_as(left), format_as(right), "astype");
        if (right == DType::u64) EXPECT_ERROR(a + b[0], "add:", format_as(left), "astype");
      } else {
        expect_equal(a + b, full({2}, 2, dtype_named(name)));
        if (right == DType::u64) expect_equal(a + b[0], full({2}, 2, DType::u64));
      }
      if (right != DType::u64) expect_equal(a + b[0], full({2}, 2, left));
    }
    CHECK((a * ones({2}, DType::boolean)).dtype() == left);
    for (const DType real : floating_dtypes) CHECK((a * ones({2}, real)).dtype() == real);
  }
  expect_equal(tensor({UINT32_MAX}, DType::u32) + tensor({-1}, DType::i32), tensor({int64_t{UINT32_MAX} - 1}));

  const Tensor x = u64({1, 2, 3}), y = tensor({1, 2, 3});
  EXPECT_ERROR(maximum(x, y), "maximum:", "u64 and i64");
  EXPECT_ERROR(x == y, "equal:", "u64 and i64");
  EXPECT_ERROR(where(x > 1, y, x), "where:", "i64 and u64");
  EXPECT_ERROR(concat({x, y}), "concat:", "u64 and i64");
  EXPECT_ERROR(isin(x, y), "isin:", "u64 and i64");
  EXPECT_ERROR(searchsorted(x, y), "searchsorted:", "u64 and i64");
  expect_close(linalg::solve(u64({{2}}), tensor({-1})), tensor({-0.5}));
}

// std::cmp_less and its kin compare integers of any two types by value.
template <class A, class B>
void expect_compared_by_value(const std::vector<A>& values, B other) {
  CAPTURE(other);
  std::vector<bool> expected;
  for (const A value : values) {
    expected.insert(expected.end(), {std::cmp_equal(value, other), std::cmp_not_equal(value, other),
                                     std::cmp_less(value, other), std::cmp_less_equal(value, other),
                                     std::cmp_greater(value, other), std::cmp_greater_equal(value, other)});
  }
  const auto compare = [](In a, const auto& b) {
    return flatten(stack({a == b, a != b, a < b, a <= b, b < a, b <= a}, 1));
  };
  const Tensor x = from_vector(values), single = tensor(other, dtype_of<B>());
  for (const Binary& f :
       {Binary([&](In a, In) { return compare(a, other); }), Binary([&](In a, In b) { return compare(a, b); })}) {
    expect_equal(f(x, single), from_vector(expected));
    expect_equal(trace(f)(x, single), from_vector(expected));
  }
}

TEST_CASE("u64 and signed integers compare by value if one is a number or 0-d") {
  for (const int64_t number : {INT64_MIN, int64_t{-1}, int64_t{0}, INT64_MAX}) {
    expect_compared_by_value(std::vector<uint64_t>{0, 1, high_bit - 1, high_bit, top}, number);
  }
  for (const uint64_t number : {uint64_t{0}, high_bit - 1, high_bit, top}) {
    expect_compared_by_value(std::vector<int64_t>{INT64_MIN, -1, 0, INT64_MAX}, number);
    expect_compared_by_value(std::vector<int8_t>{-128, -1, 0, 127}, number);
    expect_compared_by_value(std::vector<uint8_t>{0, 255}, number);
  }
  expect_equal(less(-1, top), tensor(true));
  expect_equal(u64(top) == tensor(-1), tensor(false));
}

TEST_CASE("a C++ integer of 2^63 or more is exact in u64, and rounded in floats") {
  CHECK(tensor({1, top}).to_vector<uint64_t>() == std::vector<uint64_t>{1, top});
  CHECK(tensor({1, top}).dtype() == DType::u64);
  CHECK(full({}, high_bit + 1).item<uint64_t>() == high_bit + 1);
  CHECK(u64(1e19).item<uint64_t>() == 10000000000000000000U);
  expect_equal(tensor({top}, DType::f64), tensor({0x1p64}, DType::f64));
  expect_equal(ones({1}) * top, tensor({0x1p64}));
  expect_equal(u64({1}) + high_bit, u64({high_bit + 1}));
  expect_equal(where(tensor({true, false}), top, 0), u64({top, 0}));
  expect_equal(pad(u64({1}), {{1, 0}}, {.value = top}), u64({top, 1}));
  expect_equal(arange(high_bit - 1, high_bit + 2), u64({high_bit - 1, high_bit, high_bit + 1}));
  expect_equal(arange(top, top - 4, -2), u64({top, top - 2}));
  expect_equal(arange(0, top, high_bit, DType::f64), tensor({0.0, 0x1p63}, DType::f64));

  const Tensor drawn = random::integers({200}, high_bit - 1, high_bit + 2, DType::u64);
  expect_equal(unique_values(drawn), u64({high_bit - 1, high_bit, high_bit + 1}));
  expect_equal(random::integers({1}, -1, size_t{0}), tensor({-1}));
}

TEST_CASE("a C++ integer of 2^63 or more is an error with every other integer dtype") {
  const char* text = "18446744073709551615 does not fit";
  for (const DType dtype : {DType::i64, DType::u32}) {
    const Tensor x = ones({2}, dtype);
    EXPECT_ERROR(x + top, "add:", text);
    EXPECT_ERROR(top & x, "bitwise_and:", text);
    EXPECT_ERROR(clip(x, 0, top), text);
    EXPECT_ERROR(at(x, 0).set(top), "at:", text);
    EXPECT_ERROR(Variable(x).assign_add(top), "assign_add:", text);
    EXPECT_ERROR(tensor({top}, dtype), "tensor:", text);
    EXPECT_ERROR(full_like(x, top), "full_like:", text);
    EXPECT_ERROR(pad(x, {{1, 1}}, {.value = top}), "pad:", text);
    EXPECT_ERROR(arange(top, top - 1, -1, dtype), "arange:", text);
    EXPECT_ERROR(random::integers({1}, top - 2, top, dtype), "random::integers:", text);
  }
  EXPECT_ERROR(tensor({-1, top}), "tensor:", "-1 does not fit u64");
  EXPECT_ERROR(maximum(u64({1}), -1), "maximum:", "-1 does not fit u64");
  EXPECT_ERROR(random::integers({1}, -1, 1, DType::u64), "random::integers:", "does not fit u64");
}

TEST_CASE("a value that would wrap around between u64 and a signed dtype is an error") {
  const Binary set = [](In x, In value) { return at(x, 0).set(value); };
  for (const Binary& f : {set, Binary(trace(set))}) {
    for (const Shape& shape : {Shape{}, Shape{1}}) {
      const auto written = [&](DType target, Scalar value, DType source) {
        return f(zeros({1, 1}, target), full(shape, value, source));
      };
      expect_equal(written(DType::u64, INT64_MAX, DType::i64), u64({{INT64_MAX}}));
      expect_equal(written(DType::i64, INT64_MAX, DType::u64), tensor({{INT64_MAX}}));
      expect_equal(written(DType::i8, 127, DType::u64), tensor({{127}}, DType::i8));
      EXPECT_ERROR(written(DType::u64, -1, DType::i64), "does not fit");
      EXPECT_ERROR(written(DType::u64, -1, DType::i8), "does not fit");
      EXPECT_ERROR(written(DType::i64, high_bit, DType::u64), "does not fit");
      EXPECT_ERROR(written(DType::i8, top, DType::u64), "does not fit");
      EXPECT_ERROR(written(DType::i32, UINT32_MAX, DType::u32), "does not fit");
      EXPECT_ERROR(written(DType::u32, top, DType::u64), "does not fit");
    }
  }
}

TEST_CASE("indices may be unsigned, and a large u64 never counts from the end") {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  const std::pair<Binary, Tensor> cases[] = {
      {[](In a, In i) { return a[i]; }, tensor({{3, 4}, {1, 2}})},
      {[](In a, In i) { return a[{i, i}]; }, tensor({4, 1})},
      {[](In a, In i) { return take(a, i, 1); }, tensor({{2, 1}, {4, 3}})},
      {[](In a, In i) { return gather(a, expand_dims(i, 0), 0); }, tensor({{3, 2}})},
      {[](In a, In i) { return at(a, i).add(a); }, tensor({{4, 6}, {4, 6}})},
      {[](In a, In i) { return segment_sum(a, i, 2); }, tensor({{3, 4}, {1, 2}})},
      {[](In, In i) { return one_hot(i, 2, DType::u16); }, tensor({{0, 1}, {1, 0}}, DType::u16)}};
  for (const auto& one_case : cases) {
    for (const Binary& f : {one_case.first, Binary(trace(one_case.first))}) {
      for (const DType dtype : {DType::u16, DType::u32, DType::u64})
        expect_equal(f(x, tensor({1, 0}, dtype)), one_case.second);
      EXPECT_ERROR(f(x, tensor({UINT32_MAX, 0}, DType::u32)), "out of range");
      for (const uint64_t index : {high_bit, top}) EXPECT_ERROR(f(x, u64({index, 0})), "out of range");
    }
  }
  expect_equal(repeat(x, u64({0, 2}), 0), tensor({{3, 4}, {3, 4}}));
  EXPECT_ERROR(repeat(x, u64({1, top}), 0), "repeat:", "18446744073709551615 is too large");
}

TEST_CASE("the error for a large u64 index on the host shows that index", "[cpu]") {
  EXPECT_ERROR(take(ones({2}), u64({0, top}), 0), "take:", "18446744073709551615", "out of range");
}

TEST_CASE("u64 and a signed dtype join floats in any order") {
  const Tensor large = u64({high_bit}), small = tensor({-1}), real = tensor({0.5});
  expect_equal(concat({large, small, real}), tensor({0x1p63, -1.0, 0.5}));
  expect_equal(concat({real, large, small}), tensor({0.5, 0x1p63, -1.0}));
}

TEST_CASE("a huge unsigned position does not count from the end") {
  EXPECT_ERROR(ones({2})[top], "out of range");
  CHECK(ones({3})[Slice(0, top)].size() == 3);
  CHECK(ones({3})[Slice(high_bit, {})].size() == 0);
}

TEST_CASE("a 0-d u64 tensor keeps all its bits") {
  const Tensor seed = u64(top), tokens = tensor({1, 2}, DType::u16);
  expect_equal(seed ^ tokens, u64({top - 1, top - 2}));
  expect_equal(seed + tensor(1), u64(0));
  EXPECT_ERROR(seed * tensor({1, 2}), "multiply:", "u64", "astype");
  Tensor buckets = u64({top, high_bit});
  buckets %= 1000;
  expect_equal(buckets, u64({615, 808}));
}

TEST_CASE("u64 and a signed dtype divide to floats") {
  expect_equal(u64({high_bit}) / tensor({-2}), tensor({-0x1p62}));
  expect_equal(tensor({-2}) / high_bit, tensor({-0x1p-62}));
}

TEST_CASE("the variance of wide integers neither overflows nor loses their differences") {
  expect_equal(var(u64({0, top, 0, top, 0, top})), tensor(0x1p126));
  const Tensor close = tensor({1700000001, 1700000005});
  for (const DType dtype : {DType::u32, DType::i32, DType::i64, DType::u64}) {
    expect_equal(var(close.astype(dtype)), tensor(4.0));
    expect_equal(stddev(close.astype(dtype)), tensor(2.0));
  }
}

TEST_CASE("unsigned integers print as in NumPy") {
  CHECK(format_as(u64({0, high_bit, top})) == "[                   0  9223372036854775808 18446744073709551615]");
  CHECK(format_as(u64(top)) == "18446744073709551615");
  CHECK(format_as(tensor({7, UINT32_MAX}, DType::u32)) == "[         7 4294967295]");
}

}  // namespace
}  // namespace reel::testing
