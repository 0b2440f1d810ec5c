// The changes of basis in Winograd's convolution F(2x2, 3x3), which takes 16 multiplications for 4 pixels and not 36.
#pragma once

#include <array>
#include <cstdint>

namespace reel::cpu {

/// A square of places, row by row, at each of which the channels lie side by side.
using Square = std::array<float*, 16>;

using WinogradLoop = void (*)(const Square& from, const Square& to, int64_t channels);

/// It says whether all that it wrote is finite.
using WinogradLoopBack = bool (*)(const Square& from, const Square& to, int64_t channels);

/// The first three lead to the 4x4 factors that are multiplied, and the others back from 4x4 products.
struct WinogradLoops {
  WinogradLoop from_image;     ///< 4x4 pixels.
  WinogradLoop from_kernel;    ///< 3x3 weights.
  WinogradLoop from_gradient;  ///< Of 2x2 pixels of the result.
  WinogradLoopBack to_image;   ///< 2x2 pixels.
  WinogradLoopBack to_kernel;  ///< The gradient of 3x3 weights.
};
WinogradLoops winograd_loops();

}  // namespace reel::cpu
