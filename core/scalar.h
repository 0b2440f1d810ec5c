// A C++ number on its way into a tensor.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

#include "reel/core/default_dtype.h"
#include "reel/core/error.h"

#pragma GCC visibility push(default)

namespace reel {

/// A bool, an integer or a floating-point number. It keeps the exact value, and remembers which kind it was.
class Scalar {
 public:
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_floating_point_v<T>) {
      kind_ = DTypeKind::floating;
    } else {
      kind_ = std::is_same_v<T, bool> ? DTypeKind::boolean : DTypeKind::integer;
      integer_ = static_cast<int64_t>(+value);
    }
  }

  DTypeKind kind() const { return kind_; }

  /// The dtype that the number has when none is named: bool, i64 or the default dtype. An integer of 2^63 or more
  /// has u64.
  DType default_dtype() const {
    if (kind_ == DTypeKind::floating) return reel::default_dtype();
    return kind_ == DTypeKind::boolean ? DType::boolean : exceeds_i64() ? DType::u64 : DType::i64;
  }

  double real() const { return real_; }

  /// The value as an integer, with any fraction cut off. It must fit i64 or u64. A value of 2^63 or more wraps around,
  /// so that a cast to uint64_t restores it.
  int64_t integer() const {
    if (kind_ != DTypeKind::floating) return integer_;
    return real_ >= 0x1p63 ? static_cast<int64_t>(static_cast<uint64_t>(real_)) : static_cast<int64_t>(real_);
  }

  /// Whether `dtype` can hold the value without wrapping around or becoming infinite.
  bool fits(DType dtype) const;

  /// The value as text, with all its digits.
  std::string to_string() const;

 private:
  bool exceeds_i64() const { return integer_ < 0 && real_ > 0; }

  DTypeKind kind_;
  int64_t integer_ = 0;
  double real_;
};

}  // namespace reel

#pragma GCC visibility pop
