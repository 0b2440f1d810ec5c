// The ops beneath the collectives. The first input and the first output of each is a token, which comes from a Variable
// and goes back to it. So a graph keeps the ops in their order, and drops and merges none.
#pragma once

#include <vector>

#include "reel/core/op.h"

namespace reel::distributed::prim {

struct RootAttrs {
  int64_t root;
};

/// Each has one more input, and one more output. The last two add and remove a first axis, which runs over the ranks.
extern const Op all_reduce, broadcast, all_gather, reduce_scatter;

/// It has only the token.
extern const Op barrier;

struct BucketAttrs {
  int64_t index;  ///< The sums that are under way at once are numbered from 0.
  int64_t count;
  int64_t dtype;
};

/// The first packs its other inputs, and starts to sum them over the ranks. The second gives the sums, as one vector.
extern const Op start_sum, finish_sum;

/// Runs one of these with the token of `device`, and gives the output after that, if there is one.
Tensor in_turn(const Op& op, Device device, std::vector<Tensor> inputs, const Attrs& attrs = {});

}  // namespace reel::distributed::prim
