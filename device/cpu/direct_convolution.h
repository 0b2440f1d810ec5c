// Reel's own f32 convolution by its definition, as a part of another kernel.
#pragma once

#include "reel/core/backend.h"

namespace reel::cpu {

/// For a convolution, or for its input's gradient with a stride of 1. It asks for no layouts: the images must lie
/// channels-last, the bias without gaps, and the weight's two last axes together.
Kernel direct_convolution(const KernelRequest& request);

/// Asks for such a request's images and bias in those layouts.
void lay_out_convolution(KernelRequest& request);

}  // namespace reel::cpu
