// Program: low-level code for any processor with vectors. It has loops and branches, and unlimited registers that are
// each written once. Backend::assemble turns it into a kernel.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "reel/core/backend.h"

namespace reel::code {

/// A register, named by the position in Program::instructions of the instruction that writes it.
using Reg = uint32_t;
inline constexpr Reg no_reg = UINT32_MAX;

inline constexpr int max_lanes = 16;

/// What a register holds: a scalar or a vector of f32, f64, i32 or i64, or else an index. A bool is a *mask*: an i32 or
/// an i64 whose bits are all ones or all zeros.
struct Type {
  DType dtype = DType::i64;
  int lanes = 0;  ///< A power of 2. It is 0 for an index, which is an address, a counter or a position.

  bool is_index() const { return lanes == 0; }
  size_t bytes() const { return lanes * itemsize(dtype); }
  friend bool operator==(const Type&, const Type&) = default;
};

/// What an instruction does. `n` stands for its immediate.
enum class Code : uint8_t {
  constant,  ///< Every lane has the bits `n`.
  literal,   ///< The lanes have the bits in `literals[n]`.

  address,  ///< The start of `buffers[n]`.
  first_task,
  end_task,
  index_add,
  index_minimum,
  index_multiply,  ///< By `n`.
  index_shift,     ///< To the right, by `n` bits.
  index_differs,   ///< Gives a scalar mask.
  checked_index,   ///< Turns a scalar i64 into a position, or fails, as `bounds[n]` says.

  // The address is the sum of an index, an optional second index times Access::scale, and `n`.
  load,           ///< Lanes after Access::count are zero.
  load_repeated,  ///< One element, in every lane.
  store,          ///< The value is the last operand.

  add,
  subtract,
  multiply,
  equal,
  less,
  bit_and,
  bit_or,
  bit_xor,
  and_not,  ///< The bits of the second operand that the first lacks.
  select,   ///< (mask, if true, if false).
  convert,  ///< Like a cast in C++. Between i64 and floats it takes only scalars.
  permute,  ///< Lane i is the operand's lane with the number in bits 4i to 4i + 3 of `n`.
  blend,    ///< Lane i is from the second operand if bit i of `n` is set, and otherwise from the first.

  // For floats only.
  divide,
  sqrt,
  mul_add,
  neg_mul_add,
  larger,   ///< The second operand if either is NaN.
  smaller,  ///< Likewise.
  round,    ///< In the direction Rounding(n).
  not_equal,
  less_equal,

  function,  ///< Calls the C function at the address `n`, which has no effects, on one or two scalar floats.

  require,  ///< Fails with `failures[n]` unless a scalar mask is true.
  formula,  ///< Runs `formulas[n]` on the arrays at an address.
  invoke,   ///< Runs `kernels[n]`, given the addresses of its inputs, its outputs and its scratch memory.

  // A loop carries `n` values. `loop` takes their first values, and is followed by a `carried` for each. `end_loop`
  // takes their next values, and is followed by a `final` for each. If the first is a mask, the loop runs while it is
  // true. If it is an index, the loop runs while it is below a bound, which is the last operand of both instructions.
  loop,
  carried,
  end_loop,
  final,

  branch,  ///< Goes on if a scalar mask is true, and else jumps to `otherwise`.
  otherwise,
  end_branch,
};

enum class Rounding : uint8_t { to_even, down, up, toward_zero };

/// The memory that a load or a store touches.
struct Access {
  uint32_t buffer = 0;
  uint32_t version = 0;      ///< Changes whenever the buffer may have changed.
  DType dtype = DType::i64;  ///< In memory a bool is one byte, and in a register it is an i32 mask.
  uint8_t count = 0;         ///< The number of elements.
  uint8_t scale = 0;         ///< 1, 2, 4 or 8. It is 0 if there is no second index.

  friend bool operator==(const Access&, const Access&) = default;
};

struct Instruction {
  Code code;
  Type type = {};
  InlineVector<Reg, 3> operands = {};
  int64_t immediate = 0;
  Access access = {};

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

struct Buffer {
  enum class Kind : uint8_t {
    input,
    output,
    constant,
    scratch,
    local,  ///< Scratch memory of which each task has its own.
  };

  Kind kind;
  size_t position;  ///< Among the inputs, the outputs or the constants; otherwise its offset.
};

/// Throws the error for a failed check. A checked_index passes the bad index.
using Failure = std::function<void(int64_t index)>;

/// The positions on an axis.
struct Bounds {
  int64_t size;
  bool wraps;  ///< Whether a negative index counts from the end.
  size_t failure;
};

/// An elementwise op that the back end computes with the loop of its eager kernel. Its operands and then its result lie
/// in arrays `stride` bytes apart. Each array is filled up to a whole number of vectors.
struct FormulaCall {
  const Op* op;
  DType dtype;
  size_t operands;
  int64_t count;
  int64_t stride;
};

struct KernelCall {
  Kernel kernel;
  size_t inputs;
  size_t outputs;
};

struct Program {
  /// A function whose work is divided into tasks that may run side by side. It is called for ranges of tasks. No
  /// register lives from one stage to the next.
  struct Stage {
    int64_t tasks = 1;
    std::vector<Reg> order = {};
  };

  size_t vector_bytes = 0;
  std::vector<Stage> stages = {};
  std::vector<Instruction> instructions = {};
  std::vector<Buffer> buffers = {};
  size_t scratch_bytes = 0;
  size_t local_bytes = 0;

  std::vector<std::array<uint64_t, max_lanes>> literals = {};
  std::vector<Tensor> constants = {};
  std::vector<Failure> failures = {};
  std::vector<Bounds> bounds = {};
  std::vector<FormulaCall> formulas = {};
  std::vector<KernelCall> kernels = {};
};

}  // namespace reel::code
