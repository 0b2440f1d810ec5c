// Plan: everything that can be worked out about a call before its values are known.
#pragma once

#include <vector>

#include "reel/core/backend.h"

namespace reel {

struct Plan {
  struct Output {
    TensorSpec spec;
    uint64_t spec_hash;
    size_t bytes;
    Positions may_overwrite;  ///< The inputs whose buffer this output may reuse.
  };

  std::vector<Output> outputs;
  Backend* backend;
  Kernel kernel;  ///< Its `run` is empty if the op is to be decomposed.
};

/// Throws unless all inputs are on one device. Control flow is exempt: the ops in its bodies are checked.
void require_one_device(const Call& call);

/// Runs the shape rule, and has the device prepare a kernel for the inputs' current layouts.
Plan make_plan(const Call& call);

/// The plan for a call from this thread's cache, which lets a repeated call skip make_plan. It is valid until the
/// thread's next dispatch. It is null in two cases: the call has an AttrObject, which the cache must not keep alive; or
/// the cache has been destroyed, as when the destructor of a static object runs ops.
const Plan* cached_plan(const Call& call);

/// Empties every thread's cache. Call it after changing a setting that prepared kernels depend on.
void invalidate_plans();

/// A number that changes with each call of invalidate_plans.
uint64_t plan_generation();

}  // namespace reel
