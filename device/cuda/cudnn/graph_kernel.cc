#include "reel/device/cuda/cudnn/graph_kernel.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <tuple>

#include "reel/core/fail.h"
#include "reel/core/log.h"
#include "reel/device/cuda/cudnn/engines.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/device/cuda/runtime/timing.h"
#include "reel/device/cuda/runtime/workspace.h"

namespace reel::cuda::cudnn {
namespace {

// An engine that is ready to run one graph on one GPU. It is thread-safe.
class ExecutionPlan {
 public:
  // This may compile a kernel. Throws if the engine cannot run the graph after all.
  ExecutionPlan(const Gpu& gpu, const Graph& graph, const Engine& engine);

  int64_t engine_index() const { return engine_index_; }
  size_t workspace_bytes() const { return workspace_bytes_; }

  // `addresses` has one entry for each of the graph's operands. The addresses on the GPU must be vector-aligned.
  void run(std::span<const void* const> addresses, const void* workspace) const;

 private:
  const Gpu& gpu_;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::vector<int64_t> ids_;
  int64_t engine_index_;
  size_t workspace_bytes_;
  mutable std::mutex mutex_;  // Some engines write to their plan as they launch.
};

using SharedPlan = std::shared_ptr<const ExecutionPlan>;

constexpr size_t timed_plans = 8;
constexpr size_t cached_plans = 4096;

// When engines are chosen by timing, a workspace far larger than the tensors is not worth its speed.
size_t workspace_limit(const Graph& graph, Choice choice) {
  if (choice == Choice::by_heuristics) return SIZE_MAX;
  size_t bytes = 0;
  for (const Graph::Operand& operand : graph.operands()) bytes += operand.bytes;
  return std::max(size_t{256} << 20, 4 * bytes);
}

std::vector<Engine> proposals(const Descriptor& graph, cudnnBackendHeurMode_t heuristics, Numerics numerics) try {
  return suitable_engines(graph, heuristics, numerics);
} catch (const Refusal& refusal) {
  logging::debug(refusal.what());
  return {};
}

// The plans to choose from. cuDNN's fallback engines are slow, and only asked for if there are no others.
std::vector<SharedPlan> candidates(const Gpu& gpu, const Graph& graph, Numerics numerics, Choice choice) {
  const size_t count = choice == Choice::by_timing && !numerics.deterministic ? timed_plans : 1;
  const Descriptor finished = graph.finish(handle(gpu));
  std::vector<SharedPlan> plans;
  for (const cudnnBackendHeurMode_t heuristics : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Engine& engine : proposals(finished, heuristics, numerics)) {
      try {
        auto plan = std::make_shared<const ExecutionPlan>(gpu, graph, engine);
        if (plan->workspace_bytes() <= workspace_limit(graph, choice)) plans.push_back(std::move(plan));
      } catch (const OutOfMemory&) {
        throw;
      } catch (const Error& error) {
        logging::debug(message("cuDNN's engine {} is passed over: {}", engine.index, error.what()));
      }
      if (plans.size() == count) break;
    }
    if (!plans.empty()) break;
  }
  return plans;
}

ExecutionPlan::ExecutionPlan(const Gpu& gpu, const Graph& graph, const Engine& engine)
    : gpu_(gpu), engine_index_(engine.index) {
  plan_.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle(gpu))
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, engine.configuration)
      .finalize();
  workspace_bytes_ = plan_.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  for (const Graph::Operand& operand : graph.operands()) ids_.push_back(operand.id);
}

void ExecutionPlan::run(std::span<const void* const> addresses, const void* workspace) const {
  Descriptor memory(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  memory.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, std::span(ids_))
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
  const std::scoped_lock lock(mutex_);
  REEL_CUDNN(cudnnBackendExecute, handle(gpu_), plan_.get(), memory.get());
}

// Returns the plan that runs the graph fastest on temporary tensors of zeros, or null if every plan fails. Returns the
// first plan if there is no memory for those tensors. This waits for the GPU.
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

// Returns the plan for a graph under the current settings, or null if cuDNN has none. A plan is chosen once in a
// process. Only one choice is made at a time, so that no timing disturbs another.
SharedPlan find_plan(Gpu& gpu, const Graph& graph, Choice choice) {
  using Key = std::tuple<const Gpu*, bool, bool, std::string>;
  static auto* const mutex = new std::mutex;
  static auto* const chosen = new std::map<Key, SharedPlan>;
  const Numerics numerics = Numerics::current(graph.dtype());
  Key key{&gpu, numerics.tensor_cores, numerics.deterministic, graph.signature()};
  const std::scoped_lock lock(*mutex);
  if (const auto found = chosen->find(key); found != chosen->end()) return found->second;

  const std::vector<SharedPlan> plans = candidates(gpu, graph, numerics, choice);
  const SharedPlan plan = plans.empty() ? nullptr : plans.size() == 1 ? plans[0] : fastest(gpu, graph, plans);
  if (chosen->size() >= cached_plans) {
    std::erase_if(*chosen, [](const auto& entry) { return entry.second.use_count() <= 1; });
  }
  return chosen->emplace(std::move(key), plan).first->second;
}

// An operand, and the scratch memory that stands in for the operand in a run where it is misaligned.
struct Slot {
  Graph::Operand operand;
  Place stand_in;
};

void copy(const Gpu& gpu, const Buffers& buffers, Place from, Place to, size_t bytes) {
  REEL_DRIVER(cuMemcpyDtoDAsync, address_of(to.in(buffers)), address_of(from.in(buffers)), bytes, gpu.stream());
}

void run(const Gpu& gpu, const ExecutionPlan& plan, const std::vector<Slot>& slots, Workspace workspace,
         const Buffers& buffers) {
  InlineVector<const void*, 16> addresses;
  for (const auto& [operand, stand_in] : slots) {
    if (operand.number) {
      addresses.push_back(&*operand.number);
    } else if (is_vector_aligned(operand.place.in(buffers))) {
      addresses.push_back(operand.place.in(buffers));
    } else {
      if (operand.place.kind == Place::Kind::input) copy(gpu, buffers, operand.place, stand_in, operand.bytes);
      addresses.push_back(stand_in.in(buffers));
    }
  }
  plan.run({addresses.data(), addresses.size()}, workspace.in(buffers.scratch));
  for (const auto& [operand, stand_in] : slots) {
    if (operand.place.kind != Place::Kind::output || is_vector_aligned(operand.place.in(buffers))) continue;
    copy(gpu, buffers, stand_in, operand.place, operand.bytes);
  }
}

}  // namespace

Kernel graph_kernel(Gpu& gpu, const Graph& graph, Choice choice) {
  const SharedPlan plan = find_plan(gpu, graph, choice);
  if (!plan) return {};
  size_t scratch_bytes = graph.scratch_bytes();
  std::vector<Slot> slots;
  for (const Graph::Operand& operand : graph.operands()) {
    const size_t bytes = operand.place.kind == Place::Kind::scratch ? 0 : operand.bytes;
    slots.push_back({operand, scratch(reserve_scratch(scratch_bytes, bytes))});
  }
  const Workspace workspace(scratch_bytes, plan->workspace_bytes());
  return {.run = [=, &gpu](const Buffers& buffers) { run(gpu, *plan, slots, workspace, buffers); },
          .scratch_bytes = scratch_bytes,
          .footprint = 16 << 10,
          .implementation = message("cuDNN, engine {}", plan->engine_index())};
}

Kernel unless_refused(Gpu& gpu, KernelRequest& request, Kernel (*prepare)(Gpu&, KernelRequest&)) try {
  KernelRequest trial = request;
  Kernel kernel = prepare(gpu, trial);
  if (kernel.run) {
    request.inputs = std::move(trial.inputs);
    request.outputs = std::move(trial.outputs);
  } else {
    note_fallback(Fallback::refused_by_cudnn, "it has no engine for " + format_as(request));
  }
  return kernel;
} catch (const Refusal& refusal) {
  note_fallback(Fallback::refused_by_cudnn, message("{}: {}", format_as(request), refusal.what()));
  return {};
}

}  // namespace reel::cuda::cudnn
