// Attention as cuDNN sees it.
#pragma once

#include <optional>

#include "reel/device/cuda/cudnn/graph.h"

namespace reel::cuda::cudnn {

/// The graph of an attention op, and what has to be in the scratch memory before it runs. An extended op may have
/// dropout with one stream, but no other extension. For attention_dropout, it is the forward graph, made to store which
/// weights it keeps.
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

  /// Present if there is dropout. They are the state of cuDNN's generator.
  std::optional<Temporary> seed, offset;
};

}  // namespace reel::cuda::cudnn
