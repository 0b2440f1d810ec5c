#include "tests/support/expect.h"

#include <fmt/format.h>

#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <concepts>
#include <string>
#include <vector>

#include "reel/core/default_device.h"
#include "reel/core/error.h"

namespace reel::testing {
namespace {

void report(const std::string& problem, const std::source_location& caller) {
  if (problem.empty()) {
    SUCCEED();
  } else {
    FAIL_CHECK(caller.file_name() << ":" << caller.line() << ": " << problem);
  }
}

bool is_close(double actual, double expected, const Tolerance& tolerance) {
  if (actual == expected) return true;
  if (!std::isfinite(expected)) return std::isnan(expected) && std::isnan(actual);
  return std::abs(actual - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

// Integers stay integers, since a double cannot tell large ones apart.
template <std::integral T>
bool is_close(T actual, T expected, const Tolerance& tolerance) {
  if (tolerance.relative == 0 && tolerance.absolute == 0) return actual == expected;
  return is_close(static_cast<double>(actual), static_cast<double>(expected), tolerance);
}

template <class T>
std::string value_mismatch(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const std::vector<T> actual_values = actual.to_vector<T>();
  const std::vector<T> expected_values = expected.to_vector<T>();
  const size_t size = expected_values.size();
  const T* got = actual_values.data();
  const T* wanted = expected_values.data();
  size_t count = 0;
  size_t first = 0;
  for (size_t i = 0; i < size; ++i) {
    if (!is_close(got[i], wanted[i], tolerance) && count++ == 0) first = i;
  }
  if (count == 0) return {};
  return fmt::format("{} of the {} elements of {} differ (relative {}, absolute {}); element {} is {}, expected {}",
                     count, size, actual.spec(), tolerance.relative, tolerance.absolute, first, got[first],
                     wanted[first]);
}

std::string mismatch(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) {
    return fmt::format("got {}, expected {}", actual.spec(), expected.spec());
  }
  if (expected.dtype() == DType::u64) return value_mismatch<uint64_t>(actual, expected, tolerance);
  return is_floating(expected.dtype()) ? value_mismatch<double>(actual, expected, tolerance)
                                       : value_mismatch<int64_t>(actual, expected, tolerance);
}

std::string error_mismatch(const std::function<void()>& action, std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    for (const std::string_view part : parts) {
      if (message.find(part) == std::string_view::npos) return fmt::format("{:?} lacks {:?}", message, part);
    }
    return {};
  }
  return "no reel::Error was thrown";
}

}  // namespace

Tolerance tolerance_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {.relative = 2e-3, .absolute = 1e-3};
    case DType::bf16: return {.relative = 1.6e-2, .absolute = 8e-3};
    case DType::f32: return {.relative = 1e-5, .absolute = 1e-6};
    case DType::f64: return {.relative = 1e-10, .absolute = 1e-12};
    default: return {};
  }
}

void expect_close(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance,
                  std::source_location caller) {
  report(mismatch(actual, expected, tolerance.value_or(tolerance_of(expected.dtype()))), caller);
}

void expect_equal(const Tensor& actual, const Tensor& expected, std::source_location caller) {
  expect_close(actual, expected, Tolerance{}, caller);
}

void expect_error(const std::function<void()>& action, std::initializer_list<std::string_view> parts,
                  std::source_location caller) {
  const auto to_its_end = [&] {
    action();
    synchronize();
  };
  report(error_mismatch(to_its_end, parts), caller);
}

}  // namespace reel::testing
