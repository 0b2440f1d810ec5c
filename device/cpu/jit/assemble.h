// The CPU's Backend::assemble.
#pragma once

#include "reel/code/program.h"

namespace reel::cpu::jit {

/// 64 for AVX-512 and 32 for AVX2, as the Highway loops in use have. It is 0 for older processors, and once the host
/// has refused executable memory.
size_t vector_bytes();

Kernel assemble(code::Program program);

}  // namespace reel::cpu::jit
