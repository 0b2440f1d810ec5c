#include "reel/device/cuda/cudnn/timing.h"

#include <algorithm>

#include "reel/core/error.h"
#include "reel/device/cuda/runtime/timing.h"

namespace reel::cuda::cudnn {

SharedPlan fastest(Gpu& gpu, const Graph& graph, const std::vector<SharedPlan>& plans) try {
  std::vector<Storage> tensors;
  std::vector<const void*> addresses;
  for (const Graph::Operand& operand : graph.operands()) {
    if (operand.number) {
      addresses.push_back(&*operand.number);
      continue;
    }
    addresses.push_back(tensors.emplace_back(gpu.allocate(operand.bytes)).data());
    REEL_DRIVER(cuMemsetD8Async, address_of(addresses.back()), 0, operand.bytes, gpu.stream());
  }
  size_t workspace_bytes = 1;
  for (const SharedPlan& plan : plans) workspace_bytes = std::max(workspace_bytes, plan->workspace_bytes());
  const Storage workspace = gpu.allocate(workspace_bytes);

  const auto best = find_fastest(gpu, plans.size(), [&](size_t i) { plans[i]->run(addresses, workspace.data()); });
  return best ? plans[*best] : nullptr;
} catch (const OutOfMemory&) {
  return plans[0];
}

}  // namespace reel::cuda::cudnn
