// As much of the protocol buffers' wire format as TensorBoard's events need.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace reel::monitor {

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string_view bytes_of(std::span<const Number> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

/// Each method appends a field with the given number.
class Protobuf {
 public:
  Protobuf& integer(int field, int64_t value) { return key(field, 0).varint(static_cast<uint64_t>(value)); }
  Protobuf& f32(int field, float value) { return key(field, 5).append(bytes_of<float>({&value, 1})); }
  Protobuf& f64(int field, double value) { return key(field, 1).append(bytes_of<double>({&value, 1})); }
  Protobuf& text(int field, std::string_view value) { return key(field, 2).varint(value.size()).append(value); }
  Protobuf& packed(int field, std::span<const double> values) { return text(field, bytes_of(values)); }
  Protobuf& nested(int field, const Protobuf& value) { return text(field, value.bytes()); }

  const std::string& bytes() const { return bytes_; }

 private:
  Protobuf& key(int field, int wire_type) { return varint(field << 3 | wire_type); }
  Protobuf& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }
  Protobuf& append(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  std::string bytes_;
};

}  // namespace reel::monitor
