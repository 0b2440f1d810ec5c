// Dtypes, C++ numbers, specs, the version and the Tensor handle.
#include <catch2/catch_test_macros.hpp>
#include <cfloat>
#include <cmath>
#include <limits>
#include <set>
#include <sstream>
#include <string>
#include <thread>

#include "reel/reel.h"
#include "tests/support/expect.h"

using namespace reel;
using namespace reel::testing;

namespace {

template <class T>
void check_limits_of() {
  constexpr DType dtype = dtype_of<T>();
  constexpr T least = std::numeric_limits<T>::min(), most = std::numeric_limits<T>::max();
  CAPTURE(dtype);
  CHECK(Scalar(least).fits(dtype));
  CHECK(Scalar(most).fits(dtype));
  if constexpr (dtype != DType::i64) CHECK_FALSE(Scalar(static_cast<int64_t>(least) - 1).fits(dtype));
  if constexpr (dtype != DType::u64) CHECK_FALSE(Scalar(static_cast<uint64_t>(most) + 1).fits(dtype));
  CHECK(Scalar(INT64_MIN).fits(dtype) == (dtype == DType::i64));
  CHECK(Scalar(UINT64_MAX).fits(dtype) == (dtype == DType::u64));

  // A float is cut towards zero first. Both `least` and `end` are exact as doubles.
  const double start = least, end = std::ldexp(1.0, std::numeric_limits<T>::digits);
  CHECK(Scalar(start - 0.5).fits(dtype));
  CHECK(Scalar(std::nextafter(end, 0.0)).fits(dtype));
  CHECK_FALSE(Scalar(std::nextafter(start - 1, -HUGE_VAL)).fits(dtype));
  CHECK_FALSE(Scalar(end).fits(dtype));
  CHECK_FALSE(Scalar(NAN).fits(dtype));
}

}  // namespace

TEST_CASE("dtypes have their names, sizes and kinds") {
  std::string described;
  for (const DType dtype : detail::all_dtypes) {
    described += std::string(format_as(dtype)) + ":" + std::to_string(itemsize(dtype));
    described += is_floating(dtype) ? "f " : is_integer(dtype) ? "i " : " ";
  }
  CHECK(described == "bool:1 u8:1i i8:1i i16:2i i32:4i i64:8i f16:2f bf16:2f f32:4f f64:8f u16:2i u32:4i u64:8i ");
  STATIC_CHECK(dtype_of<int8_t>() == DType::i8);
  STATIC_CHECK(dtype_of<long long>() == DType::i64);
  STATIC_CHECK(dtype_of<uint16_t>() == DType::u16);
  STATIC_CHECK(dtype_of<size_t>() == DType::u64);
  STATIC_CHECK(compute_dtype(DType::bf16) == DType::f32);
}

TEST_CASE("dtypes are promoted as torch.promote_types does") {
  using enum DType;
  constexpr DType table[10][10] = {
      {boolean, u8, i8, i16, i32, i64, f16, bf16, f32, f64}, {u8, u8, i16, i16, i32, i64, f16, bf16, f32, f64},
      {i8, i16, i8, i16, i32, i64, f16, bf16, f32, f64},     {i16, i16, i16, i16, i32, i64, f16, bf16, f32, f64},
      {i32, i32, i32, i32, i32, i64, f16, bf16, f32, f64},   {i64, i64, i64, i64, i64, i64, f16, bf16, f32, f64},
      {f16, f16, f16, f16, f16, f16, f16, f32, f32, f64},    {bf16, bf16, bf16, bf16, bf16, bf16, f32, bf16, f32, f64},
      {f32, f32, f32, f32, f32, f32, f32, f32, f32, f64},    {f64, f64, f64, f64, f64, f64, f64, f64, f64, f64}};
  for (size_t a = 0; a < 10; ++a) {
    for (size_t b = 0; b < 10; ++b) CHECK(promote_types(table[0][a], table[0][b]) == table[a][b]);
  }
}

TEST_CASE("a number fits an integer dtype exactly up to the dtype's limits") {
  check_limits_of<uint8_t>();
  check_limits_of<uint16_t>();
  check_limits_of<uint32_t>();
  check_limits_of<uint64_t>();
  check_limits_of<int8_t>();
  check_limits_of<int16_t>();
  check_limits_of<int32_t>();
  check_limits_of<int64_t>();
  CHECK(Scalar(INT64_MAX).default_dtype() == DType::i64);
  CHECK(Scalar(uint64_t{1} << 63).default_dtype() == DType::u64);
  CHECK(Scalar(UINT64_MAX).to_string() == "18446744073709551615");
}

TEST_CASE("a number fits a floating-point dtype unless it would round to an infinity") {
  // Each limit is halfway between the largest finite value and the next power of 2.
  for (const auto& [dtype, limit] :
       {std::pair{DType::f16, 65520.0}, {DType::bf16, 0x1.ffp127}, {DType::f32, 0x1.ffffffp127}}) {
    for (const double sign : {1.0, -1.0}) {
      CHECK(Scalar(sign * std::nextafter(limit, 0.0)).fits(dtype));
      CHECK_FALSE(Scalar(sign * limit).fits(dtype));
      CHECK(Scalar(sign * HUGE_VAL).fits(dtype));
    }
    CHECK(Scalar(NAN).fits(dtype));
    CHECK(Scalar(UINT64_MAX).fits(dtype) == (dtype != DType::f16));
  }
  CHECK(Scalar(DBL_MAX).fits(DType::f64));
  CHECK(Scalar(DBL_MAX).fits(DType::boolean));
}

// The plan cache takes two equal odd hashes for equal specs, and does not compare the specs themselves.
TEST_CASE("no two specs have the same odd hash") {
  std::vector<uint64_t> odd;
  for (const Shape& shape : {Shape{}, Shape{0}, Shape{1}, Shape{1, 1}, Shape{2, 3}, Shape{65535, 1, 2}, Shape{65536}}) {
    for (const DType dtype : detail::all_dtypes) {
      for (const int kind : {0, 1, 2, 7, 8, 9, 255}) {
        for (const int ordinal : {0, 1, 31, 32, 33, 256, 1 << 20, -1}) {
          const Device device(static_cast<Device::Kind>(kind), ordinal);
          const uint64_t hash = TensorSpec::row_major("test", shape, dtype, device).hash();
          if (hash % 2 == 1) odd.push_back(hash);
        }
      }
    }
  }
  CHECK(std::set<uint64_t>(odd.begin(), odd.end()).size() == odd.size());
  for (const DType dtype : detail::all_dtypes) {
    for (const Device device : {Device::cpu(), Device::cuda(), Device::cuda(7)}) {
      CHECK(TensorSpec::row_major("test", {2, 3}, dtype, device).hash() % 2 == 1);
    }
  }
}

TEST_CASE("a spec prints as its dtype and shape") {
  std::ostringstream out;
  out << ones({32, 784}).spec() << ' ' << tensor(7, DType::u16).spec();
  CHECK(out.str() == "f32[32, 784] u16[]");
}

TEST_CASE("the library has the version of its headers") {
  CHECK(std::string(version()) == REEL_VERSION);
  CHECK(std::string(version()) == std::to_string(REEL_VERSION_MAJOR) + "." + std::to_string(REEL_VERSION_MINOR) + "." +
                                      std::to_string(REEL_VERSION_PATCH));
}

TEST_CASE("a tensor describes itself and hands out its elements in row-major order") {
  const Tensor x = tensor({{1.5, 0.0, 3.0}, {4.0, 5.0, -6.5}});
  CHECK(x.shape() == Shape{2, 3});
  CHECK(x.strides() == Strides{3, 1});
  CHECK(x.ndim() == 2);
  CHECK(x.size() == 6);
  CHECK(x.dtype() == DType::f32);
  CHECK(x.device() == default_device());
  CHECK(transpose(x).to_vector<double>() == std::vector<double>{1.5, 4, 0, 5, 3, -6.5});
  CHECK(x.to_vector<int>() == std::vector{1, 0, 3, 4, 5, -6});
  CHECK(x[0].to_vector<bool>() == std::vector{true, false, true});
  CHECK(zeros({3, 0}).to_vector<float>().empty());
}

TEST_CASE("item and the conversion to bool need exactly one element") {
  CHECK(full({1, 1}, 2.5).item<double>() == 2.5);
  CHECK(tensor(INT64_MAX).item<int64_t>() == INT64_MAX);
  CHECK(static_cast<bool>(tensor(0.5)));
  CHECK_FALSE(static_cast<bool>(tensor(0)));
  expect_error([] { ones({2}).item<float>(); }, {"item", "f32[2]", "2 elements"});
  expect_error([] { ones({0}).item<float>(); }, {"item", "0 elements"});
  expect_error([] { return static_cast<bool>(ones({2})); }, {"2 elements"});
}

TEST_CASE("giving a handle a new value leaves its copies as they were") {
  Tensor x = ones({100});
  const Tensor copy = x;
  x += 1;
  expect_equal(x, full({100}, 2.0));
  expect_equal(copy, ones({100}));
}

TEST_CASE("any use of an undefined tensor is an error") {
  Tensor source = ones({2});
  const Tensor taken = std::move(source);
  CHECK(taken.defined());
  CHECK_FALSE(source.defined());  // NOLINT(bugprone-use-after-move,clang-analyzer-cplusplus.Move)

  const Tensor undefined;
  CHECK_FALSE(undefined.defined());
  expect_error([&] { undefined.shape(); }, {"undefined"});
  expect_error([&] { undefined.item<float>(); }, {"undefined"});
  expect_error([&] { format_as(undefined); }, {"undefined"});
  expect_error([&] { taken + undefined; }, {"undefined"});
  expect_error([&] { reshape(undefined, {-1}); }, {"undefined"});
  expect_error([&] { return Variable(undefined); }, {"undefined"});
}

TEST_CASE("a shape that is negative, overflows or has too many axes is an error") {
  expect_error([] { zeros({2, -3}); }, {"[2, -3]", "negative"});
  expect_error([] { zeros({2, 4, 1 << 29, 1 << 29}, DType::f64); }, {"f64[2, 4, 536870912, 536870912]", "too large"});
  expect_error([] { zeros(Shape(max_ndim + 1, 1)); }, {"at most 64 axes"});
  CHECK(sum(ones(Shape(max_ndim, 1))).item<float>() == 1);
}

TEST_CASE("a view may have more elements than memory holds, but cannot be copied out") {
  const Tensor wide = broadcast_to(tensor(2.0), {int64_t{1} << 50});
  CHECK(wide.size() == int64_t{1} << 50);
  CHECK(wide[-1].item<float>() == 2);
  CHECK_THROWS_AS(wide.to_vector<float>(), OutOfMemory);
}

TEST_CASE("a tensor outlives the thread that made it") {
  Tensor small;
  Tensor large;
  std::thread([&] {
    small = tensor({1, 2}) * 2;
    large = ones({1000}) * 2;
  }).join();
  expect_equal(small, tensor({2, 4}));
  expect_equal(large, full({1000}, 2.0));
}
