// Keeps the ranks' models the same: at the start, and through each step.

#include "reel/distributed/data_parallel.h"

#include <algorithm>
#include <map>
#include <optional>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/distributed/collectives.h"
#include "reel/distributed/generators.h"
#include "reel/distributed/primitives.h"
#include "reel/distributed/shards/exchange.h"
#include "reel/distributed/shards/gatherer.h"
#include "reel/distributed/transport/job.h"
#include "reel/distributed/world.h"
#include "reel/nn/batch_statistics.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"
#include "reel/optim/replicas.h"
#include "reel/sharding/shards.h"

namespace reel::distributed {
namespace {

struct Bucket {
  DType dtype;
  int64_t count = 0;
  std::vector<size_t> members = {};
};

// The buckets, in the order in which a backward pass usually completes them. They depend only on the specs, so all
// ranks get the same buckets.
std::vector<Bucket> buckets_for(const std::vector<TensorSpec>& specs, int64_t bucket_bytes) {
  std::vector<Bucket> buckets;
  std::map<DType, Bucket> open;
  for (size_t i = specs.size(); i-- > 0;) {
    const DType dtype = compute_dtype(specs[i].dtype);
    Bucket& bucket = open.try_emplace(dtype, Bucket{dtype}).first->second;
    bucket.members.push_back(i);
    bucket.count += specs[i].size();
    if (bucket.count * static_cast<int64_t>(itemsize(dtype)) >= bucket_bytes)
      buckets.push_back(open.extract(dtype).mapped());
  }
  for (auto& [dtype, bucket] : open) buckets.push_back(std::move(bucket));
  return buckets;
}

Tensor stack_ranks(const Tensor& x) { return all_gather(expand_dims(x, 0)); }

// The ranks as an optimizer sees them. The model is on the device of `parameter`.
class Ranks final : public optim::Replicas {
 public:
  Ranks(const Variable& parameter, const DataParallelOptions& options) : parameter_(parameter), options_(options) {}

  int count() const override { return world_size(); }

  // The loss draws from a stream whose seed is made of the shared state and the rank. The shared stream moves on by one
  // block, so one checkpoint serves any number of ranks.
  Tensor evaluate(const std::function<Tensor()>& compute_loss) const override {
    constexpr int64_t per_block = 0x5851F42D4C957F2D, per_rank = 0x2545F4914F6CDD1D;  // Large, unrelated odd numbers.
    const Device device = parameter_.device();
    const auto pair = [&](int64_t seed, int64_t blocks) { return tensor({seed, blocks}, DType::i64, device); };
    const Variable state = random::state(device);
    const Tensor shared = state.value();
    state.assign_add(pair(0, 1));
    const Tensor next = state.value();  // After a kernel's error, a GPU drops every write but that of an old value.
    state.assign((reel::sum(shared * pair(1, per_block)) + pair(rank() + 1, 0) * per_rank) * pair(1, 0));
    std::optional<nn::SharedStatistics> statistics;
    if (options_.sync_batch_norm) statistics.emplace(stack_ranks);
    try {
      Tensor loss = compute_loss();
      state.assign(next);
      return loss;
    } catch (...) {
      state.assign(shared);
      throw;
    }
  }

  std::vector<Tensor> sum(const std::vector<TensorSpec>& specs,
                          const std::function<void(const Deliver&)>& produce) const override {
    if (specs.empty()) return {};
    const Device device = parameter_.device();
    const std::vector<Bucket> buckets = buckets_for(specs, options_.bucket_bytes);
    const auto attrs_of = [&](size_t i) {
      return prim::BucketAttrs{static_cast<int64_t>(i), buckets[i].count, buckets[i].dtype};
    };

    std::vector<Tensor> tensors(specs.size());
    const auto has_come = [&](size_t member) { return tensors[member].defined(); };
    size_t started = 0;
    produce([&](size_t position, Tensor value) {
      tensors[position] = std::move(value);
      for (; started < buckets.size() && std::ranges::all_of(buckets[started].members, has_come); ++started) {
        std::vector<Tensor> members;
        for (const size_t member : buckets[started].members) members.push_back(std::exchange(tensors[member], {}));
        prim::in_turn(prim::start_sum, device, std::move(members), attrs_of(started));
      }
    });

    for (size_t i = 0; i < buckets.size(); ++i) {
      const Tensor sums = prim::in_turn(prim::finish_sum, device, {}, attrs_of(i));
      for (int64_t end = 0; const size_t member : buckets[i].members) {
        const TensorSpec& spec = specs[member];
        const int64_t begin = std::exchange(end, end + spec.size());
        tensors[member] = reshape(sums[Slice(begin, end)], spec.shape).astype(spec.dtype);
      }
    }
    return tensors;
  }

  Tensor stacked(const Tensor& x) const override { return stack_ranks(x); }

  std::unique_ptr<Interceptor> gather_on_demand() const override {
    return sharding::any_released() ? std::make_unique<Gatherer>() : nullptr;
  }

  // Ranks that gather parameters have to use them in the same order anyway, so each gradient is sent as it comes. Other
  // ranks may differ, so they send from the last position to the first.
  std::vector<Tensor> sum_shards(const std::vector<Variable>& parameters,
                                 const std::function<void(const Deliver&)>& produce) const override {
    const bool sends_at_once = std::ranges::all_of(
        parameters, [](const Variable& whole) { return sharding::find_whole(whole)->is_released(); });
    std::vector<Tensor> tensors(parameters.size());
    const auto send = [&](size_t i) { tensors[i] = sum_to_shard(*sharding::find_whole(parameters[i]), tensors[i]); };
    size_t unsent = parameters.size();
    produce([&](size_t position, Tensor gradient) {
      tensors[position] = std::move(gradient);
      if (sends_at_once) return send(position);
      while (unsent > 0 && tensors[unsent - 1].defined()) send(--unsent);
    });
    return tensors;
  }

  void update_shards(const std::vector<Variable>& shards, const std::function<void()>& update) const override {
    std::vector<std::shared_ptr<const sharding::Parameter>> held_whole;
    for (const Variable& own : shards) {
      if (auto parameter = sharding::find_shard(own); !parameter->is_released()) held_whole.push_back(parameter);
    }
    for (const auto& parameter : held_whole) parameter->shard.assign(parameter->layout.shard_of(parameter->whole));
    update();
    for (const auto& parameter : held_whole) parameter->whole.assign(gather_shards(*parameter, parameter->shard));
  }

 private:
  Variable parameter_;
  DataParallelOptions options_;
};

}  // namespace

void detail::make_data_parallel(optim::Optimizer& optimizer, const DataParallelOptions& options) {
  if (options.bucket_bytes < 1) fail("data_parallel: bucket_bytes is {}, but must be at least 1", options.bucket_bytes);
  if (world_size() == 1 && !options.exchange_alone) return;
  NamedVariables variables;
  for (const Variable& parameter : optimizer.parameters()) {
    variables.emplace_back(message("parameter {}", variables.size()), parameter);
  }
  for (auto& entry : optimizer.state()) variables.push_back(std::move(entry));
  for (auto& entry : generators_for(variables)) variables.push_back(std::move(entry));
  broadcast_state(variables);
  optim::Replicas::attach(optimizer, std::make_shared<Ranks>(optimizer.parameters()[0], options));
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
  std::vector<Variable> whole;
  for (const auto& [name, variable] : variables) {
    const std::optional<sharding::Sharded> sharded = sharding::find(variable);
    const bool is_shard = sharded && sharded->shard;
    const std::string what = is_shard ? message("a shard of {}", sharded->layout.shape) : format_as(variable.spec());
    Job::get().agree(message("the broadcast of '{}', {}, among {} Variables", name, what, variables.size()));
    if (!is_shard) whole.push_back(variable);
  }
  for (const Variable& variable : whole) variable.assign(broadcast(variable));
}

}  // namespace reel::distributed
