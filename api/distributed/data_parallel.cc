#include "reel/distributed/data_parallel.h"

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/distributed/collectives.h"
#include "reel/distributed/ranks_as_replicas.h"
#include "reel/distributed/transport/job.h"
#include "reel/distributed/world.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"

namespace reel::distributed {

void detail::make_data_parallel(optim::Optimizer& optimizer, const DataParallelOptions& options) {
  if (options.bucket_bytes < 1) fail("data_parallel: bucket_bytes is {}, but must be at least 1", options.bucket_bytes);
  if (world_size() == 1 && !options.exchange_alone) return;
  NamedVariables variables;
  for (const Variable& parameter : optimizer.parameters()) {
    variables.emplace_back(message("parameter {}", variables.size()), parameter);
  }
  for (auto& entry : optimizer.state()) variables.push_back(std::move(entry));
  add_generators(variables);
  broadcast_state(variables);
  optim::Replicas::attach(optimizer, ranks_as_replicas(optimizer.parameters()[0], options.bucket_bytes));
}

data::Shard shard() {
  const auto of_first_rank = [](uint64_t seed) -> uint64_t {
    if (world_size() == 1) return seed;
    return broadcast(tensor(static_cast<int64_t>(seed), DType::i64, Device::cpu())).item<int64_t>();
  };
  return {.index = rank(), .count = world_size(), .common_seed = of_first_rank};
}

void broadcast_state(const NamedVariables& variables) {
  if (Interceptor::any_keeps_ops()) fail("broadcast_state: it cannot be used in a traced or mapped function");
  if (world_size() == 1) return;
  for (const auto& [name, variable] : variables) {
    Job::get().agree(message("the broadcast of '{}', {}, among {} Variables", name, variable.spec(), variables.size()));
  }
  for (const auto& [name, variable] : variables) variable.assign(broadcast(variable));
}

}  // namespace reel::distributed
