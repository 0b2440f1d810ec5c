// Convolutions as cuDNN sees them.
#pragma once

#include "reel/device/cuda/cudnn/graph.h"

namespace reel::cuda::cudnn {

/// Builds the graph of the convolution in any of the five convolution ops, without a bias or an addend. It requests
/// channels-last tensors. A weight's gradient is the exception: the graph writes it channels-last at the start of the
/// scratch memory.
Graph convolution_graph(KernelRequest& request);

}  // namespace reel::cuda::cudnn
