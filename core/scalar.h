// A C++ number on its way into a tensor.
#pragma once

#include <cstdint>
#include <type_traits>

#include "reel/core/default_dtype.h"
#include "reel/core/error.h"

namespace reel {

/// A bool, an integer or a floating-point number, kept exactly and with its kind.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      kind_ = DTypeKind::floating;
      real_ = static_cast<double>(value);
    } else {
      kind_ = std::is_same_v<T, bool> ? DTypeKind::boolean : DTypeKind::integer;
      integer_ = static_cast<int64_t>(+value);
      real_ = static_cast<double>(value);
      if (integer_ < 0 && real_ > 0) throw Error("an unsigned value above 2^63 - 1 does not fit any integer dtype");
    }
  }

  DTypeKind kind() const { return kind_; }

  /// The dtype that the number has when none is named: bool, i64 or the default dtype.
  DType default_dtype() const {
    if (kind_ == DTypeKind::floating) return reel::default_dtype();
    return kind_ == DTypeKind::integer ? DType::i64 : DType::boolean;
  }

  double real() const { return real_; }

  /// The value as an integer: a fraction is cut off. It must fit i64.
  int64_t integer() const { return kind_ == DTypeKind::floating ? static_cast<int64_t>(real_) : integer_; }

  /// Whether `dtype` has room for the value, which then neither wraps around nor becomes infinite.
  bool fits(DType dtype) const;

 private:
  DTypeKind kind_;
  int64_t integer_ = 0;
  double real_;
};

}  // namespace reel
