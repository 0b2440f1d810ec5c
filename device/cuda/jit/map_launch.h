// The launch of a loop that maps elements, alone or together with others of the same source.
#pragma once

#include <memory>
#include <vector>

#include "reel/device/cuda/jit/arguments.h"
#include "reel/device/cuda/jit/function.h"

namespace reel::cuda {

/// The `run` of an elementwise kernel. Wrapping that function hides this type, and so keeps the kernel from being
/// joined.
class MapLaunch {
 public:
  /// The kernel's text reads its block's number from `p_block`, and the number of blocks from `p_blocks`.
  MapLaunch(Gpu& gpu, KernelText text, Grid grid, Arguments arguments);

  void operator()(const Buffers& buffers);

  /// Backend::kind_of and Backend::join.
  static const void* kind_of(const Kernel& kernel);
  static Kernel join(const std::vector<JoinedPart>& parts);

 private:
  Gpu* gpu_;
  std::shared_ptr<const KernelText> text_;
  Function function_;
  Grid grid_;
  Arguments arguments_;
};

}  // namespace reel::cuda
