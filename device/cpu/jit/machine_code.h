// A program as x86-64 code for AVX2 or AVX-512. The code has no address in it, so equal programs can share it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>
#include <vector>

#include "reel/code/program.h"

namespace reel::cpu::jit {

/// The start of the memory that a call of generated code has to itself. The addresses for the calls that it makes, its
/// local buffers and its spilled registers follow.
struct alignas(64) Frame {
  const std::byte* pool;
  Buffers buffers;
  int64_t first_task;
  int64_t end_task;
  int64_t bad_index;
  std::exception_ptr* thrown;  ///< Where a kernel's exception goes, since none can pass through generated code.
};

/// A stage returns 0 if it succeeds, -1 if a kernel has thrown, and otherwise 1 more than the position of a failure.
using Stage = int (*)(Frame* frame);

struct MachineCode {
  std::string bytes;
  std::vector<size_t> stages;   ///< Where each begins.
  std::vector<std::byte> pool;  ///< The constants. They include addresses in the program's tensors and kernels.
  size_t frame_bytes = 0;
};

/// Adds the failures of the program's formulas to `program.failures`.
MachineCode translate(code::Program& program);

}  // namespace reel::cpu::jit
