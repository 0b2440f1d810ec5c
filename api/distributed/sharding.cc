#include "reel/distributed/sharding.h"

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/core/memory.h"
#include "reel/distributed/collectives.h"
#include "reel/distributed/shards/exchange.h"
#include "reel/distributed/shards/gatherer.h"
#include "reel/distributed/transport/job.h"
#include "reel/distributed/world.h"
#include "reel/graph/replay.h"
#include "reel/ops/creation.h"
#include "reel/sharding/shards.h"

namespace reel::distributed {
namespace {

void agree_on(const std::vector<Variable>& parameters, Sharding how) {
  for (size_t i = 0; const Variable& parameter : parameters) {
    const auto known = sharding::find_whole(parameter);
    const char* standing = known ? "which is sharded" : parameter.has_value() ? "which is whole" : "which has no value";
    Job::get().agree(message("Sharding::{} of parameter {} of {}, {}, {}",
                             how == Sharding::optimizer ? "optimizer" : "parameters", i++, parameters.size(),
                             parameter.spec(), standing));
  }
}

Variable own_shard(const Variable& whole, Sharding how) {
  auto parameter = sharding::find_whole(whole);
  if (!parameter) {
    if (whole.has_value()) whole.assign(broadcast(whole));
    parameter = sharding::add_parameter(whole, rank(), world_size());
  }
  const Variable& own = parameter->shard;
  if (parameter->is_released()) {
    if (how == Sharding::optimizer) parameter->give_back(gather_shards(*parameter, own));
    return own;
  }
  if (whole.has_value()) {
    own.assign(parameter->layout.shard_of(whole));
  } else if (how == Sharding::optimizer) {
    own.assign(zeros_like(own));  // A traced step needs memory to write to.
  }
  if (how == Sharding::parameters) parameter->release();
  return own;
}

}  // namespace

std::vector<Variable> shard_parameters(const std::vector<Variable>& parameters, Sharding sharding) {
  if (Interceptor::any_active()) fail("shard_parameters: it cannot be used under a tape, a trace or a transform");
  if (world_size() == 1) return parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (sharding::find_shard(parameters[i])) {
      fail("shard_parameters: parameter {} is a shard; pass the model's own parameters", i);
    }
  }
  agree_on(parameters, sharding);
  sharding::forget_unused();
  std::vector<Variable> shards;
  shards.reserve(parameters.size());
  for (const Variable& parameter : parameters) shards.push_back(own_shard(parameter, sharding));
  // Nothing will ask for most of the sizes that were just freed, and MPI and NCCL cannot use what the allocator caches.
  if (!shards.empty()) memory::release_cache(shards[0].device());
  return shards;
}

std::vector<Tensor> detail::flat_with_gathered_parameters(const std::function<std::vector<Tensor>()>& function) {
  if (Gatherer::is_active() || !sharding::any_released()) return function();
  // An enclosing tape would see only the shards, and give the parameters gradients of zero.
  if (Interceptor::any_active() && !graph::is_tracing()) {
    fail("with_gathered_parameters: it cannot be used under a tape or a transform; move those into its function");
  }
  Gatherer gatherer;
  std::vector<Tensor> results = function();
  gatherer.detach();
  for (Tensor& result : results) result = gatherer.with_values(result);
  return results;
}

}  // namespace reel::distributed
