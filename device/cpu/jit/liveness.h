// Where the registers of one stage of a program are used. Positions count the stage's instructions.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "reel/code/program.h"

namespace reel::cpu::jit {

/// Which set of machine registers holds a type: 0 for the general registers, and 1 for the vector registers.
inline size_t bank_of(code::Type type) { return type.is_index() ? 0 : 1; }

/// A table over the registers of one stage, whose numbers lie close together.
template <class T>
class ByReg {
 public:
  explicit ByReg(const std::vector<code::Reg>& order)
      : first_(std::ranges::min(order)), entries_(std::ranges::max(order) - first_ + 1) {}

  T& operator[](code::Reg reg) { return entries_[reg - first_]; }
  const T& operator[](code::Reg reg) const { return entries_[reg - first_]; }

 private:
  code::Reg first_;
  std::vector<T> entries_;
};

struct Liveness {
  Liveness(const code::Program& program, const std::vector<code::Reg>& order);

  struct Loop {
    std::vector<code::Reg> invariants;  ///< What it uses from outside, in the order of first use.
    bool is_leaf = true;                ///< It has no call and no other loop inside.
    std::array<int, 2> pressure = {};   ///< For a leaf, the most of its own values that live at once, in each bank.
  };

  /// For each register, in ascending order. An invariant is also used at the end of its loop.
  ByReg<InlineVector<uint32_t, 4>> uses;

  std::unordered_map<size_t, Loop> loops;  ///< By the position of their start.
};

}  // namespace reel::cpu::jit
