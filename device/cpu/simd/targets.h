// The instruction sets that the loops in this folder are compiled for: AVX-512, AVX2, and SSE2 for all other machines.
// Highway picks one at run time. Include this file before any of Highway's headers.
#pragma once

#include <string>

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_EMU128 | HWY_SCALAR)

namespace reel::cpu {

/// Names the instruction sets that this processor supports, starting with the one in use, and then Highway's version.
std::string instruction_sets();

}  // namespace reel::cpu
