// Runs a test on each of the instruction sets that the CPU kernels are compiled for.
#pragma once

#include <functional>

namespace reel::testing {

/// Calls `check` once for each such set that this machine has, with the engine held to that set.
void for_each_instruction_set(const std::function<void()>& check);

/// Calls `check` with the engine held to SSE2, for which it generates no code.
void without_machine_code(const std::function<void()>& check);

}  // namespace reel::testing
