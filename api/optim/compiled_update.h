// An optimizer's update as a graph, also in eager code. Its ops fuse, and it has all its memory before it writes the
// first Variable, so a step is taken whole or not at all.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "reel/graph/function.h"
#include "reel/optim/optimizer.h"

namespace reel::optim {

class CompiledUpdate {
 public:
  using Update = std::function<void(const Gradients& gradients, const Tensor& factor)>;

  /// Has the effect of `update(gradients, factor)`, which depends only on those, on `reaches`, on Variables and on
  /// Modes. It reads no gradient that was not reached. The factor may be undefined.
  void run(const Update& update, const Gradients& gradients, const std::vector<Reach>& reaches,
           const Tensor& factor = {});

 private:
  std::mutex mutex_;
  // By the parameters that take part, with the most recently used first.
  std::list<std::pair<std::vector<bool>, graph::Function>> functions_;
};

}  // namespace reel::optim
