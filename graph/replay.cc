#include "reel/graph/replay.h"

#include <algorithm>

#include "reel/core/allocator.h"
#include "reel/core/interceptor.h"
#include "reel/graph/function.h"
#include "reel/graph/schedule.h"

namespace reel::graph {

Replay::Replay(const FlatFunction& function, std::span<const Tensor> arguments, Launch launch)
    : function_(std::make_shared<Function>(trace_function(function, arguments), launch)) {}

bool Replay::accepts(std::span<const Tensor> arguments) const {
  return std::ranges::equal(function_->argument_specs(), arguments, &TensorSpec::is_like, {}, &Tensor::spec) &&
         !function_->moved_variable() && !function_->changed_mode();
}

std::vector<Tensor> Replay::operator()(const std::vector<Tensor>& arguments) const {
  return function_->call(arguments);
}

bool Replay::writes_variables() const { return function_->closure().written > 0; }

int64_t Replay::largest_tensor() const {
  int64_t largest = 0;
  for (const TensorSpec& spec : function_->closure().graphs[0].values) largest = std::max(largest, spec.size());
  return largest;
}

std::optional<InPlaceReplay> Replay::in_place(size_t carried) const {
  if (Interceptor::any_active() || !function_->closure().variables.empty()) return std::nullopt;
  const Graph graph = function_->optimized();
  if (device_of(graph) != Device::cpu()) return std::nullopt;
  Kernel kernel = compile(graph, {.count = carried});
  Storage arena = backend_for(Device::cpu()).allocator().allocate(std::max<size_t>(kernel.scratch_bytes, 1));
  return InPlaceReplay(std::move(kernel), std::move(arena));
}

}  // namespace reel::graph
