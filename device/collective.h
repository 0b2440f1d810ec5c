// One exchange of elements between all ranks, as MPI and NCCL both describe it.
#pragma once

#include <cstdint>

#include "reel/core/dtype.h"

namespace reel {

struct Collective {
  enum class Kind : uint8_t { all_reduce, broadcast, all_gather, reduce_scatter };

  bool sums() const { return kind == Kind::all_reduce || kind == Kind::reduce_scatter; }

  Kind kind;
  DType dtype;    ///< For a sum, an integer or a float of 32 or 64 bits.
  int64_t count;  ///< The number of elements in the input or in the output, whichever is smaller.
  int root = 0;
};

}  // namespace reel
