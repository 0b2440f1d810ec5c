// Ranges of numbers: what a parameter may be, and where a distribution has its mass.
#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "reel/core/tensor.h"

namespace reel::prob::detail {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Domain {
  std::string_view description;  ///< It follows "must be".
  double low = -infinity, high = infinity;
  bool has_low = false, has_high = false;
  bool whole = false;

  /// A NaN is neither contained nor excluded.
  bool contains(double x) const;
  Tensor contains(const Tensor& x) const;
  Tensor excludes(const Tensor& x) const;

  /// The first element of `x`, which is on the host, that is not contained. It runs no op.
  std::optional<double> first_stray(const Tensor& x) const;

  /// Whether `x` is on the host, and has no such element.
  bool is_known_to_contain(const Tensor& x) const;
};

namespace domain {

inline constexpr Domain real{"finite"};
inline constexpr Domain extended_real{.description = "a number", .has_low = true, .has_high = true};
inline constexpr Domain log_weight{.description = "finite or -inf", .has_low = true};
inline constexpr Domain positive{.description = "positive and finite", .low = 0};
inline constexpr Domain non_negative{.description = "at least 0 and finite", .low = 0, .has_low = true};
inline constexpr Domain unit{.description = "from 0 to 1", .low = 0, .high = 1, .has_low = true, .has_high = true};
inline constexpr Domain count{.description = "a whole number from 0 up", .low = 0, .has_low = true, .whole = true};
inline constexpr Domain binary{
    .description = "0 or 1", .low = 0, .high = 1, .has_low = true, .has_high = true, .whole = true};

}  // namespace domain
}  // namespace reel::prob::detail
