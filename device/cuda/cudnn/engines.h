// Which of cuDNN's engines may run a graph.
#pragma once

#include <optional>
#include <vector>

#include "reel/core/dtype.h"
#include "reel/device/cuda/cudnn/descriptor.h"

namespace reel::cuda::cudnn {

/// The requirements on an engine's arithmetic. Every engine must also keep the precision of its inputs and of its sums.
struct Numerics {
  /// From the settings of core/math_settings.h.
  static Numerics current(DType dtype);

  bool tensor_cores;  ///< Whether tensor cores are allowed. They round f32 to TF32, and leave other dtypes alone.
  bool deterministic;
};

struct Engine {
  Descriptor configuration;
  int64_t index;  ///< The engine's number in cuDNN's own log.
};

/// The engines that cuDNN's heuristics propose for a finished graph and that meet `numerics`, most promising first.
/// `device` describes the GPU, if the graph has no handle.
std::vector<Engine> suitable_engines(const Descriptor& graph, cudnnBackendHeurMode_t heuristics, Numerics numerics,
                                     const std::optional<Descriptor>& device = {});

}  // namespace reel::cuda::cudnn
