// Registers: assigns machine registers while a stage's code is written, in one pass. When none is free, the value whose
// next use is furthest away goes to the frame.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "reel/code/slots.h"
#include "reel/device/cpu/jit/liveness.h"

namespace reel::cpu::jit {

struct Location {
  enum class Kind : uint8_t { nowhere, machine, frame, pool };

  Kind kind = Kind::nowhere;
  int number = 0;  ///< Of the machine register; otherwise an offset.

  bool is_machine() const { return kind == Kind::machine; }
  friend bool operator==(const Location&, const Location&) = default;
};

class Registers {
 public:
  /// The machine registers of one bank, one bit each.
  struct Bank {
    uint32_t usable;
    uint32_t survive_calls;
    int spare;  ///< It is not usable, and `move` does not touch it.
  };

  using Move = std::function<void(code::Type type, Location to, Location from)>;

  Registers(const code::Program& program, const std::vector<code::Reg>& order, std::array<Bank, 2> banks,
            size_t first_slot, Move move);

  size_t frame_bytes() const { return slots_.size(); }

  /// Ends the present instruction.
  void advance();

  /// Where a value is. A machine register keeps it until the instruction ends.
  Location find(code::Reg reg);

  /// Like find, but first brings the value into a machine register.
  int fetch(code::Reg reg);

  /// A machine register for the instruction's result. It may be that of an operand, so find the operands first.
  int define();

  /// Says that the instruction's result already lies in the pool.
  void define_in_pool(int offset) { values_[order_[position_]].home = {Location::Kind::pool, offset}; }

  /// Empties the machine registers that a call may change.
  void prepare_call();

  /// At a `loop` and at its `end_loop`, these bring all values to where an iteration starts with them. Both return
  /// where the first carried value is.
  Location enter_loop();
  Location repeat_loop();

  /// After the jump at an `end_loop`.
  void leave_loop();

  void enter_branch();

  /// At the end of each arm, brings the values back to where they were before the branch.
  void leave_arm(bool is_last);

 private:
  using Holders = std::array<std::array<code::Reg, 32>, 2>;

  struct Value {
    int machine = -1;
    Location home = {};  // Where it is in memory.
    bool owns_home = false;
    uint32_t next = 0;  // A position in its list of uses.
  };

  struct LoopStart {
    const Liveness::Loop* loop;
    Holders invariants;
    std::vector<Location> carried;
  };

  const code::Instruction& present() const { return program_.instructions[order_[position_]]; }
  code::Type type(code::Reg reg) const { return program_.instructions[reg].type; }
  bool outlives_instruction(code::Reg reg) const;
  Location where(code::Reg reg) const;
  Location new_slot(code::Type type);
  void hold(code::Reg reg, int machine);
  void save(code::Reg reg);
  void save_all();
  void evict(size_t bank, int machine);
  void retire(code::Reg reg);
  int vacant(size_t bank);
  void restore(const Holders& wanted);
  void arrive(const LoopStart& start);
  void assign_carried(const LoopStart& start, bool with_slots);

  const code::Program& program_;
  const std::vector<code::Reg>& order_;
  Liveness liveness_;
  std::array<Bank, 2> banks_;
  Move move_;
  code::Slots slots_;
  uint32_t position_ = 0;
  ByReg<Value> values_;
  Holders holders_;
  std::array<uint32_t, 2> pinned_ = {};
  std::vector<LoopStart> loops_;
  std::vector<Holders> branches_;
};

}  // namespace reel::cpu::jit
