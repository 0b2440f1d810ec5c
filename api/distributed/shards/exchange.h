// The two collectives of sharded training. Each names its parameter, so ranks that have reached different parameters
// of one shape disagree, instead of mixing them.
#pragma once

#include "reel/sharding/shards.h"

namespace reel::distributed {

/// The whole tensor of which each rank has a `shard`.
Tensor gather_shards(const sharding::Parameter& parameter, const Tensor& shard);

/// This rank's shard of the sum of the ranks' gradients. f16 and bf16 are summed in f32.
Tensor sum_to_shard(const sharding::Parameter& parameter, const Tensor& gradient);

}  // namespace reel::distributed
