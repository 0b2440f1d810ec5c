// The primitive ops of the collectives. The first input and the first output of each op is a token, which is read from
// a Variable and written back to it. The token makes a graph keep the ops in order, and stops it dropping or merging
// them.
#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/op.h"
#include "reel/distributed/transport/transport.h"

namespace reel::distributed::prim {

struct RootAttrs {
  int64_t root;

  static constexpr auto fields() { return std::array{REEL_FIELD(RootAttrs, root)}; }
};

/// Besides the token, each has one input and one output. all_gather adds a first axis, which runs over the ranks, and
/// reduce_scatter removes that axis.
extern const Op all_reduce, broadcast, all_gather, reduce_scatter;

/// Its only input and output is the token.
extern const Op barrier;

struct BucketAttrs {
  int64_t index;  ///< The sums that are under way at once are numbered from 0.
  int64_t count;
  DTypeAttr dtype;

  static constexpr auto fields() {
    return std::array{REEL_FIELD(BucketAttrs, index), REEL_FIELD(BucketAttrs, count), REEL_FIELD(BucketAttrs, dtype)};
  }
};

/// start_sum packs its inputs into a bucket, and starts to sum the bucket over the ranks. finish_sum waits, and returns
/// the sums as one vector.
extern const Op start_sum, finish_sum;

/// Runs one of these ops with the token of `device`. Returns the output that follows the token, if there is one.
Tensor in_turn(const Op& op, Device device, std::vector<Tensor> inputs, const Attrs& attrs = {});

/// For preparing a collective's kernel: the exchange on the request's device, which `words` describe.
Exchange exchange_for(const KernelRequest& request, const Collective& collective, const std::string& words);

/// A kernel that uses the transport, and then passes the token on.
Kernel on_transport(const KernelRequest& request, std::function<void(Transport&, const Buffers&)> use);

}  // namespace reel::distributed::prim
