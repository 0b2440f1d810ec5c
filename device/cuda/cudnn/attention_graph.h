// Attention as cuDNN sees it.
#pragma once

#include <optional>

#include "reel/device/cuda/cudnn/graph.h"

namespace reel::cuda::cudnn {

/// The graph of attention or of attention_backward, and what has to be in the scratch memory before it runs.
struct AttentionGraph {
  /// Requests layouts that cuDNN can read. With `deterministic`, the backward graph needs no atomic sums.
  AttentionGraph(KernelRequest& request, bool deterministic);

  struct Temporary {
    Place place;
    TensorSpec spec;
  };

  Graph graph;

  /// Present if there is a mask. It is the mask as numbers to add to the scores, with one number for each key.
  std::optional<Temporary> bias;

  /// Present in the backward op if there is a mask. It is the log-sum-exp, made finite for each query that sees no key.
  std::optional<Temporary> logarithms;
};

}  // namespace reel::cuda::cudnn
