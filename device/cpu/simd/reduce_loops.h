// The loops of sum, prod, max and min.
#pragma once

#include <cstdint>

#include "reel/core/dtype.h"

namespace reel::cpu {

enum class Reducer : uint8_t { sum, prod, max, min };

/// Reduces each run of `chunk` positions on the middle axis of a row-major [outer, count, inner], which leaves
/// [outer, chunks(), inner]. The work is cut into tasks whose results do not depend on which thread runs them.
struct ReducePass {
  static constexpr int64_t strip = 2048;  ///< The most columns in a task.

  int64_t chunks() const { return (count + chunk - 1) / chunk; }
  int64_t strips() const { return (inner + strip - 1) / strip; }
  int64_t tasks() const { return outer * chunks() * strips(); }
  int64_t results() const { return outer * chunks() * inner; }

  int64_t outer;
  int64_t count;
  int64_t inner;
  int64_t chunk;
};

/// Runs the tasks from `begin` to `end`. A sum of integers or bools has 64 bits, and wraps. Any other result has the
/// input's compute_dtype. A product takes only floats and 64-bit integers.
using ReduceLoop = void (*)(const ReducePass& pass, const void* input, void* output, int64_t begin, int64_t end);
ReduceLoop reduce_loop(Reducer reducer, DType dtype);

}  // namespace reel::cpu
