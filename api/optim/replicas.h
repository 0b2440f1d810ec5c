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

  /// Makes the optimizer's gradients, and the loss that `minimize` gives, means over the replicas.
  static void attach(Optimizer& optimizer, std::shared_ptr<const Replicas> replicas);

  /// How many there are, this one included.
  virtual int count() const = 0;

  /// Calls `compute_loss` as this replica is to.
  virtual Tensor evaluate(const std::function<Tensor()>& compute_loss) const = 0;

  /// The sums, over all replicas, of tensors like `specs`. `produce` delivers this replica's, each with its position.
  /// Those at the end should come first, since they are sent first.
  using Deliver = std::function<void(size_t, Tensor)>;
  virtual std::vector<Tensor> sum(const std::vector<TensorSpec>& specs,
                                  const std::function<void(const Deliver&)>& produce) const = 0;
};

}  // namespace reel::optim
