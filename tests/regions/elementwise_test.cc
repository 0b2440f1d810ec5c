// Each elementwise op in generated code gives the bits that its kernel gives, on scalars and on vectors.
#include <reel/reel.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "tests/regions/guarded.h"

namespace reel::testing {
namespace {

Tensor awkward_values(DType dtype) {
  if (is_floating(dtype)) {
    return from_vector<double>({0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, -3.5, 0.3, 1e-42, -1e-310, 0x1p31, -0x1p31 - 256,
                                0x1p63, -1e30, 1e300, HUGE_VAL, -HUGE_VAL, NAN})
        .astype(dtype);
  }
  return from_vector<int64_t>({0, 1, -1, 2, -7, 31, 64, 65537, INT32_MAX, INT32_MIN, (int64_t{1} << 40) + 3,
                               (int64_t{1} << 53) + 1, INT64_MAX, INT64_MIN})
      .astype(dtype);
}

// Runs `f` on all pairs of awkward values: once on vectors, and once in a scan, on scalars.
void check_pairs(DType dtype, const std::function<List(const Tensor&, const Tensor&)>& f,
                 std::optional<Tolerance> tolerance = {}) {
  const Tensor values = awkward_values(dtype);
  const List pairs{repeat(values, values.size()), tile(values, {values.size()})};
  const Program on_vectors = [&](const List& x) { return f(x[0], x[1]); };
  const Program on_scalars = [&](const List& x) {
    const auto step = [&](std::tuple<> none, const List& pair) { return std::pair{none, f(pair[0], pair[1])}; };
    return scan(step, std::tuple{}, x).second;
  };
  for (const Program& program : {on_vectors, on_scalars}) {
    CHECK(count_regions(expect_as_eager(program, pairs, tolerance)) == (has_machine_code() ? 1 : 0));
  }
}

TEST_CASE("arithmetic, comparisons and conversions in generated code") {
  const DType dtype = GENERATE(DType::f32, DType::f64, DType::i32, DType::i64);
  CAPTURE(dtype);
  check_pairs(dtype, [](const Tensor& a, const Tensor& b) {
    List results{a + b,
                 a - b,
                 a * b,
                 maximum(a, b),
                 minimum(a, b),
                 -a,
                 abs(a),
                 sign(a),
                 relu(a),
                 a == b,
                 a != b,
                 a < b,
                 a <= b,
                 a + 0,
                 a + 0 + b + 0,
                 where(a < b, a, 0),
                 where(a < b, 0, b),
                 where(a != b, a, b)};
    for (const DType to : {DType::boolean, DType::i32, DType::i64, DType::f32, DType::f64}) {
      results.insert(results.end(), {a.astype(to), (a < b).astype(to)});
    }
    return results;
  });
}

TEST_CASE("real functions in generated code") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  CAPTURE(dtype);
  check_pairs(dtype, [](const Tensor& a, const Tensor& b) {
    return List{a / b,
                a / 4,
                a / -0.125,
                a / 3,
                sqrt(a),
                rsqrt(a),
                floor(a),
                ceil(a),
                round(a),
                trunc(a),
                copysign(a, abs(b) - 1),
                nextafter(a, b),
                floor_divide(a, b),
                remainder(a, b),
                sigmoid(a),
                gelu(a),
                lgamma(a)};
  });
  check_pairs(
      dtype,
      [](const Tensor& a, const Tensor& b) {
        return List{exp(a), log(a), log1p(a), expm1(a), sin(a), cos(a), tan(a), tanh(a), atan2(a, b), pow(a, b)};
      },
      tolerance_of(dtype));
}

TEST_CASE("integer ops in generated code") {
  const DType dtype = GENERATE(DType::i32, DType::i64);
  check_pairs(dtype, [](const Tensor& a, const Tensor& b) {
    const Tensor divisor = where(b == 0, 3, b);
    return List{a & b,
                a | b,
                a ^ b,
                bitwise_left_shift(a, b),
                bitwise_right_shift(a, b),
                floor_divide(a, divisor),
                remainder(a, divisor),
                pow(a, 5),
                pow(a, b & 7)};
  });
}

TEST_CASE("bools of both widths meet in generated code") {
  check_pairs(DType::f64, [](const Tensor& x, const Tensor& y) {
    const Tensor a = x > 0, b = y.astype(DType::f32) < 1;
    return List{a + b,
                a * b,
                a ^ b,
                a == b,
                a != b,
                a < b,
                a <= b,
                maximum(a, b),
                minimum(a, b),
                logical_not(a),
                where(a, b, x < y),
                where(b, x, y),
                where(a, y.astype(DType::f32), 1)};
  });
}

TEST_CASE("a small argmax or argmin gives the first extreme, or the first NaN") {
  const Tensor x = tensor({{1.0, 3.0, 3.0, -0.0}, {2.0, NAN, 5.0, NAN}, {0.0, -0.0, 0.0, 0.0}}, DType::f64);
  const Program f = [](const List& y) {
    return List{argmax(y[0], 0), argmax(y[0], 1, true), argmin(y[0], 0),
                argmin(y[0], 1), argmax(y[0] > 2, 1),   argmin(y[0].astype(DType::i32), 0)};
  };
  CHECK(expect_as_eager(f, {x}).nodes.size() == (has_machine_code() ? 1 : 8));
}

// The expected values are those of pow with an exponent that is not a constant.
TEST_CASE("small powers become products, and keep the special values of pow") {
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const Tensor x = concat({awkward_values(dtype), random::uniform({100}, 0.01, 30, dtype)});
  for (const double exponent : {1.0, 3.0, 4.0, 7.0, 12.0, -1.0, -2.0, -3.0, 0.5, 1.5, 3.5, -0.5, -1.5, -3.5}) {
    CAPTURE(dtype, exponent);
    auto f = trace([=](const Tensor& base) { return pow(base, exponent); });
    CHECK(f.graph(x).listing().find("pow") == std::string::npos);
    const Tensor expected = pow(x, full(x.shape(), exponent, dtype));
    const auto info = finfo(dtype);
    expect_close(f(x), expected, Tolerance{8 * info.eps, info.smallest_normal * info.eps * 4});
    expect_equal(1 / f(x[Slice(0, 2)]), 1 / expected[Slice(0, 2)]);
  }
}

}  // namespace
}  // namespace reel::testing
