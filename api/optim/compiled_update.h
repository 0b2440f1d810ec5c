// An optimizer's update as a graph, also in eager code. Its ops fuse, and it has all its memory before it writes the
// first Variable, so a step is taken whole or not at all.
#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "reel/graph/function.h"

namespace reel::optim {

class CompiledUpdate {
 public:
  /// Has the effect of `update(arguments)`, which depends only on those, on Variables and on Modes.
  void run(const FlatFunction& update, const std::vector<Tensor>& arguments);

 private:
  std::mutex mutex_;
  std::list<graph::Function> functions_;  // The most recently used first.
};

}  // namespace reel::optim
