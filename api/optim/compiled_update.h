// Runs an optimizer's update as a graph, even in eager code. The graph's ops are fused. All its memory is allocated
// before it writes the first Variable, so a step is taken whole or not at all.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <utility>
#include <vector>

#include "reel/graph/replay.h"
#include "reel/optim/optimizer.h"

namespace reel::optim {

class CompiledUpdate {
 public:
  using Update = std::function<void(const Gradients& gradients, const Tensor& factor)>;

  /// Has the effect of `update(gradients, factor)`. The update may depend only on those arguments, on `reaches`, on
  /// Variables and on Modes. It must not read a gradient that was not reached. The factor may be undefined.
  void run(const Update& update, const Gradients& gradients, const std::vector<Reach>& reaches,
           const Tensor& factor = {});

 private:
  std::mutex mutex_;
  // Each graph, with a flag for each parameter that it updates. The most recently used graph comes first.
  std::list<std::pair<std::vector<bool>, graph::Replay>> graphs_;
};

}  // namespace reel::optim
