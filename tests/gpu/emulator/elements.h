// Reads and writes floats of every format, for the libraries' stand-ins, which compute in f64.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "tests/gpu/emulator/emulator.h"

namespace emulator {

enum class Format : uint8_t { f16, bf16, f32, f64 };

inline size_t size_of(Format format) { return format == Format::f64 ? 8 : format == Format::f32 ? 4 : 2; }

/// An f32 with only its first `kept` bits of mantissa, rounded to the nearest.
inline float shortened(double value, int kept) {
  if (std::isnan(value)) return NAN;
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  const int dropped = 23 - kept;
  return std::bit_cast<float>((bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped);
}

inline constexpr int bf16_bits = 7, tf32_bits = 10;

/// Numbers in a GPU's memory.
class Elements {
 public:
  Elements(const void* address, Format format, size_t count, size_t alignment)
      : data_(host_address<std::byte>(address, count * size_of(format))),
        bytes_(count * size_of(format)),
        format_(format) {
    if (reinterpret_cast<uintptr_t>(address) % alignment != 0) misuse("an address is less aligned than was promised");
  }

  double get(size_t i) const {
    switch (format_) {
      case Format::f16: return as<_Float16>(i);
      case Format::bf16: return std::bit_cast<float>(uint32_t{as<uint16_t>(i)} << 16);
      case Format::f32: return as<float>(i);
      default: return as<double>(i);
    }
  }

  void set(size_t i, double value) const {
    switch (format_) {
      case Format::f16: as<_Float16>(i) = static_cast<_Float16>(static_cast<float>(value)); break;
      case Format::bf16: as<uint16_t>(i) = std::bit_cast<uint32_t>(shortened(value, bf16_bits)) >> 16; break;
      case Format::f32: as<float>(i) = static_cast<float>(value); break;
      default: as<double>(i) = value;
    }
  }

  /// Overwrites them with NaN.
  void spoil() const { std::memset(data_, 0xff, bytes_); }

 private:
  template <class T>
  T& as(size_t i) const {
    return reinterpret_cast<T*>(data_)[i];
  }

  std::byte* data_;
  size_t bytes_;
  Format format_;
};

/// The workspace that each algorithm asks for. The algorithm overwrites it before reading its inputs.
inline constexpr size_t workspace_bytes = 1024;
inline Elements workspace_at(const void* address) { return {address, Format::f32, workspace_bytes / 4, 256}; }

}  // namespace emulator
