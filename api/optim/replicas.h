// What an optimizer needs of other processes that train the same model. `distributed::data_parallel` provides it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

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
};

}  // namespace reel::optim
