// What an optimizer needs of other processes that train the same model. `distributed::data_parallel` provides it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "reel/core/interceptor.h"
#include "reel/optim/optimizer.h"

namespace reel::optim {

class Replicas {
 public:
  virtual ~Replicas() = default;

  /// Makes the optimizer average its gradients, and the loss that `minimize` returns, over the replicas.
  static void attach(Optimizer& optimizer, std::shared_ptr<const Replicas> replicas);

  /// The number of replicas, this one included.
  virtual int count() const = 0;

  /// Calls `compute_loss` with this rank's own random stream.
  virtual Tensor evaluate(const std::function<Tensor()>& compute_loss) const = 0;

  /// Sums tensors with the given `specs` over all replicas. `produce` delivers this replica's tensors, each with its
  /// position in `specs`. It should deliver the last positions first, since those are sent first.
  using Deliver = std::function<void(size_t, Tensor)>;
  virtual std::vector<Tensor> sum(const std::vector<TensorSpec>& specs,
                                  const std::function<void(const Deliver&)>& produce) const = 0;

  /// Stacks all replicas' tensors.
  virtual Tensor stacked(const Tensor& x) const = 0;

  /// While the result lives, this thread can read the parameters that only the shards hold. Call this before a tape is
  /// constructed. The result is null if there are no such parameters.
  virtual std::unique_ptr<Interceptor> gather_on_demand() const = 0;

  /// Like `sum`, for the gradients of the sharded `parameters`. Returns only this replica's shard of each sum.
  virtual std::vector<Tensor> sum_shards(const std::vector<Variable>& parameters,
                                         const std::function<void(const Deliver&)>& produce) const = 0;

  /// Calls `update`, which changes the `shards`. A parameter that is whole in every replica fills its shard beforehand,
  /// and takes the values of all replicas' shards afterwards.
  virtual void update_shards(const std::vector<Variable>& shards, const std::function<void()>& update) const = 0;
};

/// While it lives, the gradients on this thread are shards, so a norm has to span the replicas.
class ShardedGradients {
 public:
  /// A null pointer says that the gradients are whole.
  explicit ShardedGradients(const Replicas* replicas);
  ShardedGradients(const ShardedGradients&) = delete;
  ShardedGradients& operator=(const ShardedGradients&) = delete;
  ~ShardedGradients();

  /// The innermost scope's replicas, or null.
  static const Replicas* replicas();

 private:
  const Replicas* outer_;
};

}  // namespace reel::optim
