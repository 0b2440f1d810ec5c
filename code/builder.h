// Builder: writes a Program, and improves it on the way. It computes nothing twice, moves what a loop does not change
// out of the loop, and keeps stored values in registers. So its callers can simply pass every value through memory.
#pragma once

#include <map>
#include <memory_resource>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "reel/code/program.h"
#include "reel/code/slots.h"

namespace reel::code {

/// A position in Program::buffers. Two buffers are taken not to overlap while both hold something.
using BufferId = uint32_t;

/// An address: `offset` bytes into a buffer, plus each step's index times its bytes.
struct Pointer {
  struct Step {
    Reg index;
    int64_t bytes;

    friend bool operator==(const Step&, const Step&) = default;
  };

  BufferId buffer = 0;
  int64_t offset = 0;
  InlineVector<Step, 3> steps = {};

  Pointer plus(int64_t bytes) const { return {buffer, offset + bytes, steps}; }
  friend bool operator==(const Pointer&, const Pointer&) = default;
};

/// One element of a register. Every lane of a scalar is the scalar itself.
struct Lane {
  Reg reg = no_reg;  ///< no_reg stands for any value.
  int lane = 0;
};

using Regs = std::vector<Reg>;

/// Whether registers can hold the dtype.
constexpr bool has_registers(DType dtype) {
  return dtype == DType::boolean || (itemsize(dtype) >= 4 && !is_unsigned_integer(dtype));
}

/// The dtype of the registers that a load of `dtype` gives.
constexpr DType register_dtype(DType dtype) { return dtype == DType::boolean ? DType::i32 : dtype; }

class Builder {
 public:
  explicit Builder(size_t vector_bytes);

  /// Drops what has no effect, and returns the program.
  Program finish() &&;

  size_t vector_bytes() const { return program_.vector_bytes; }
  Type type(Reg reg) const { return program_.instructions[reg].type; }

  /// A rough count of the cycles that the code so far takes.
  double cost() const { return cost_; }

  // Values. An op on a scalar and a vector repeats the scalar.

  Reg constant(Type type, uint64_t bits);
  Reg number(DType dtype, double value);
  Reg compute(Code code, std::initializer_list<Reg> operands, int64_t immediate = 0);
  Reg select(Reg mask, Reg if_true, Reg if_false);
  Reg convert(Reg value, DType dtype);

  /// The value with `lanes` lanes. It must be a scalar, or have as many already.
  Reg widen(Reg value, int lanes);

  /// A register with these lanes, which must all have one dtype.
  Reg assemble(std::span<const Lane> lanes);
  Reg extract(Reg vector, int lane) { return assemble(std::array{Lane{vector, lane}}); }

  // Indices.

  Reg index(int64_t value) { return constant({}, value); }
  Reg compute_index(Code code, std::initializer_list<Reg> operands, int64_t immediate = 0);

  /// Moves a pointer to the position `value` on an axis whose elements are `stride` bytes apart. Checks the position.
  Pointer indexed(Pointer pointer, Reg value, const Bounds& bounds, int64_t stride);

  // Memory.

  BufferId add_buffer(Buffer buffer);
  BufferId add_constant(const Tensor& tensor);
  BufferId allocate(size_t bytes, Buffer::Kind kind = Buffer::Kind::scratch);
  void release(BufferId buffer);

  /// A mask that says whether two pointers have different addresses when the program runs.
  Reg differ(const Pointer& a, const Pointer& b);

  /// Loads or stores `count` consecutive elements, in the first lanes of a register.
  Reg load(const Pointer& pointer, DType dtype, int count = 1, int lanes = 1);
  void store(const Pointer& pointer, DType dtype, Reg value, int count = 1);

  // Calls and checks.

  size_t add_failure(Failure failure);
  void require(Reg mask, Failure failure);
  void call(const FormulaCall& formula, BufferId arrays);
  void call(Kernel kernel, std::span<const Pointer> inputs, std::span<const Pointer> outputs);

  // Control flow.

  /// Opens a loop, and returns the registers that carry `initial`. The first is a counter that runs up to `bound`, or
  /// else a mask that must be true. `written` must name every buffer from outside that the loop writes. `trips` is an
  /// estimate.
  Regs begin_loop(const Regs& initial, Reg bound, std::span<const BufferId> written, int64_t trips);

  /// Closes a loop, and returns the final values.
  Regs end_loop(const Regs& next);

  /// Values leave a branch through memory.
  void branch(Reg mask, const std::function<void()>& if_true, const std::function<void()>& if_false);

  /// Whether no loop or branch is open, so that a new stage can begin.
  bool is_outermost() const { return scopes_.size() == 1; }
  void begin_stage(int64_t tasks);

 private:
  // A stage, or the inside of a loop or a branch. A scope joins the one around it only when it closes, so until then
  // instructions can still be put in front of it.
  struct Scope {
    uint32_t opened;  // A time on `clock_`.
    size_t floor;     // The outermost scope that instructions can move to from here.
    double trips;
    Regs order = {};
  };

  // Where an instruction stands.
  struct Site {
    uint32_t depth;
    uint32_t opened;
  };

  struct Facts {
    Site site;
    bool never_minus_zero = false;
    uint32_t read = 0;  // For a load, the last time at which the memory was known to hold the value.
  };

  struct Contents {
    // The elements that were last stored, by their offset from `steps`.
    std::pmr::map<int64_t, std::pair<Lane, Site>> known;
    InlineVector<Pointer::Step, 3> steps = {};

    size_t bytes = 0;
    uint32_t written = 0;
    bool is_needed = false;  // Whether something other than a load reads it.
  };

  const Instruction& at(Reg reg) const { return program_.instructions[reg]; }
  Site here() const { return {static_cast<uint32_t>(scopes_.size() - 1), scopes_.back().opened}; }
  bool is_open(Site site) const { return site.depth < scopes_.size() && scopes_[site.depth].opened == site.opened; }
  Reg place(Instruction instruction, size_t depth);
  Reg append(Instruction instruction) { return place(std::move(instruction), scopes_.size() - 1); }
  Reg& entry_for(const Instruction& instruction);
  Reg share(Instruction instruction, size_t least_depth = 0);
  void open(bool is_barrier, int64_t trips);
  void close();

  std::optional<uint64_t> bits_of(Reg reg) const;
  std::optional<Reg> simplified(Code code, Reg a, Reg b);
  Lane origin(Lane lane);
  Reg permute(Reg source, uint64_t table, int lanes);

  Instruction access(Code code, const Pointer& pointer, DType dtype, int count);
  Reg address(const Pointer& pointer);
  Reg read(Instruction load);
  std::optional<Reg> recall(const Pointer& pointer, DType dtype, int count, int lanes);
  void forget(BufferId buffer);

  std::pmr::monotonic_buffer_resource memory_;
  Program program_;
  std::vector<Scope> scopes_;
  std::vector<Facts> facts_;
  std::vector<Contents> contents_;
  Regs shared_ = Regs(64, no_reg);  // A hash table of instructions, with open addressing.
  std::pmr::map<std::tuple<Reg, int64_t, bool>, Reg> checks_{&memory_};
  std::map<std::array<uint64_t, max_lanes>, size_t> literals_;
  Slots scratch_, locals_;
  uint32_t clock_ = 1;  // Advances when a scope opens, and when memory is written.
  double cost_ = 0;
};

}  // namespace reel::code
