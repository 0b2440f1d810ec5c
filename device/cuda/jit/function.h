// A kernel, from its source to its launch.
#pragma once

#include <cstdint>
#include <string>

#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda {

struct Grid {
  unsigned blocks = 1;
  unsigned layers = 1;   ///< The grid's second dimension.
  unsigned threads = 1;  ///< In each block.
};

/// A loaded kernel, whose one parameter is a `Words<N>`.
class Function {
 public:
  /// Loads the `extern "C"` kernel called `name` in `source`. It is compiled unless this process or the disk cache
  /// already has it. Sizes are arguments and not part of the source, so there are few distinct kernels, and they stay
  /// loaded.
  Function(Gpu& gpu, const std::string& name, const std::string& source);

  void launch(Grid grid, const uint64_t* words) const;

  /// Equal for all Functions with the same source and the same GPU.
  const void* identity() const { return handle_; }

 private:
  Gpu* gpu_;
  CUfunction handle_ = nullptr;
};

/// The source of a kernel that finds its words in `p.w`.
struct KernelText {
  static constexpr unsigned block_size = 256;  ///< The most threads in a block.

  /// `start` goes before the body.
  Function compile(Gpu& gpu, const std::string& parameter, const std::string& start = "") const;

  std::string name;
  std::string preamble;
  std::string body;
};

}  // namespace reel::cuda
