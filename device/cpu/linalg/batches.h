// What the kernels of linear algebra share: the threads share out a batch, and each takes one matrix at a time.
#pragma once

#include <functional>

#include "reel/core/backend.h"

namespace reel::cpu {

/// Asks for what decompositions.h works on.
void lay_out_dense(TensorSpec& spec, bool is_matrix = true);

/// Calls `task`, of about so many `operations`, on each number below `count`. Gives the first for which it gave false,
/// or `count`.
int64_t first_failure(const Op& op, int64_t count, int64_t operations, const std::function<bool(int64_t)>& task);

Kernel prepare_solve_triangular(KernelRequest& request);

}  // namespace reel::cpu
