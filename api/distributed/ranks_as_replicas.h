// The ranks as an optimizer sees them.
#pragma once

#include <memory>

#include "reel/core/variable.h"
#include "reel/optim/replicas.h"

namespace reel::distributed {

/// For a model that is wherever `parameter` is.
std::shared_ptr<const optim::Replicas> ranks_as_replicas(const Variable& parameter, int64_t bucket_bytes);

/// Adds the random state of the CPU, and that of the GPU which holds any of the Variables.
void add_generators(NamedVariables& variables);

}  // namespace reel::distributed
