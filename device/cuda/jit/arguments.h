// The arguments of a generated kernel, which are a list of 64-bit words.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reel/core/backend.h"

namespace reel::cuda {

/// Where a tensor starts among a kernel's buffers.
struct Place {
  enum class Kind : uint8_t { input, output, scratch };

  const std::byte* in(const Buffers& buffers) const {
    const void* buffer = kind == Kind::input    ? buffers.inputs[position]
                         : kind == Kind::output ? buffers.outputs[position]
                                                : buffers.scratch;
    return static_cast<const std::byte*>(buffer) + offset;
  }

  Kind kind = Kind::scratch;
  size_t position = 0;
  int64_t offset = 0;  ///< In bytes.
};

inline Place input(size_t i) { return {Place::Kind::input, i}; }
inline Place output(size_t i, int64_t offset = 0) { return {Place::Kind::output, i, offset}; }
inline Place scratch(size_t offset) { return {Place::Kind::scratch, 0, static_cast<int64_t>(offset)}; }

/// Each method that adds a word returns the expression that reads the word in the kernel's source.
class Arguments {
 public:
  /// The words that every kernel has.
  static constexpr const char* aligned = "p.w[0]";  ///< Whether every address has the alignment that was given for it.
  static constexpr const char* stage = "p.w[1]";    ///< The stage number that was passed to `fill`.
  static constexpr const char* guarded = "p.w[2]";  ///< The bit_of each output that a WriteGuard::Scope guards.
  static constexpr const char* alarm = "p.w[3]";    ///< The address of Alarm::word.

  /// The last bit stands for every output from there on.
  static constexpr uint64_t bit_of(size_t output) { return uint64_t{1} << (output < 63 ? output : 63); }

  void set_alarm(uint64_t address) { words_[3] = address; }

  std::string constant(uint64_t value);
  std::string address(Place place, size_t alignment = 1);

  size_t size() const { return words_.size(); }

  /// Returns the words for one launch. They are valid until the next call.
  const uint64_t* fill(const Buffers& buffers, uint64_t stage_number = 0);

 private:
  struct Address {
    size_t word;
    Place place;
    size_t alignment;
  };

  std::vector<uint64_t> words_ = {0, 0, 0, 0};
  std::vector<Address> addresses_;
};

}  // namespace reel::cuda
