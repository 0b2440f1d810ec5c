// Where a tensor lives.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#pragma GCC visibility push(default)

namespace reel {

/// The CPU, or one GPU.
class Device {
 public:
  enum class Kind : uint8_t { cpu, cuda };

  static constexpr Device cpu() { return {Kind::cpu, 0}; }
  static constexpr Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }

  /// For back ends: a device of any kind.
  constexpr Device(Kind kind, int ordinal) : kind_(kind), ordinal_(ordinal) {}

  constexpr Kind kind() const { return kind_; }
  constexpr int ordinal() const { return ordinal_; }

  friend constexpr bool operator==(Device a, Device b) = default;

 private:
  Kind kind_;
  int ordinal_;
};

/// "cpu", or "cuda:0".
std::string format_as(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace reel

#pragma GCC visibility pop
