// What the CPU's two ways to run a recurrent layer share.
#pragma once

#include "reel/device/rnn_steps.h"

namespace reel::cpu {

/// `RnnSteps::cell`, for `count` sequences from the `first`.
Kernel rnn_cells(const RnnSteps& rnn, int64_t first, int64_t count);

}  // namespace reel::cpu
