// Checks on tensors and errors. Each counts as one Catch2 assertion, and a failure names the caller's line.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <source_location>
#include <string_view>

#include "reel/core/tensor.h"

namespace reel::testing {

/// A value passes if `|actual - expected| <= absolute + relative * |expected|`.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// The error that a few roundings in `dtype` can cause. It is zero for integers and bools.
Tolerance tolerance_of(DType dtype);

/// Checks that the tensors have the same shape and dtype, and values within the tolerance. The default tolerance is
/// that of the dtype. NaN equals NaN, and an infinity equals only itself. The values are compared on the host, so no op
/// takes part.
void expect_close(const Tensor& actual, const Tensor& expected, std::optional<Tolerance> tolerance = {},
                  std::source_location caller = std::source_location::current());

/// expect_close with no tolerance.
void expect_equal(const Tensor& actual, const Tensor& expected,
                  std::source_location caller = std::source_location::current());

/// Checks that `action` throws a reel::Error whose message contains each of `parts`. The error may also come from
/// waiting for the action's kernels.
void expect_error(const std::function<void()>& action, std::initializer_list<std::string_view> parts,
                  std::source_location caller = std::source_location::current());

}  // namespace reel::testing
