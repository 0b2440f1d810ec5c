// The width of the vectors in this folder's loops.
#pragma once

#include <cstddef>

namespace reel::cpu {

/// In bytes, for the instruction set that is in use.
size_t widest_vector();

}  // namespace reel::cpu
