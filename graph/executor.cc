// The executor: a compiled graph, which runs a flat list of prepared kernels on addresses that are already known.

#include <memory>

#include "reel/core/fail.h"
#include "reel/core/log.h"
#include "reel/core/write_guard.h"
#include "reel/graph/schedule.h"
#include "reel/graph/undo_log.h"

namespace reel::graph {
namespace {

class Executor {
 public:
  Executor(Schedule schedule, const Overlay& overlay, Backend& backend)
      : backend_(backend),
        constants_(std::move(schedule.constants)),
        guarded_(std::move(schedule.guarded)),
        unsafe_steps_(guarded_.empty() ? 0 : schedule.unsafe_steps) {
    if (schedule.side_by_side) prerequisites_ = find_prerequisites(schedule, overlay);
    for (Step& step : schedule.steps) {
      launches_.push_back(
          {std::move(step.kernel.run), addresses_.size(), addresses_.size() + step.inputs.size(), step.scratch_offset});
      for (const Place& input : step.inputs) add_address(schedule.buffers[input.buffer], input.offset);
      for (const Step::Output& output : step.outputs) add_address(schedule.buffers[output.buffer], 0);
    }
  }

  void run(const Buffers& buffers) {
    auto* const arena = static_cast<std::byte*>(buffers.scratch);
    if (std::exchange(arena_, arena) != arena) {
      for (const Patch& patch : in_arena_) addresses_[patch.address] = arena + patch.position + patch.offset;
    }
    for (const Patch& patch : in_inputs_) {
      addresses_[patch.address] = const_cast<std::byte*>(buffers.input<std::byte>(patch.position)) + patch.offset;
    }
    for (const Patch& patch : in_outputs_) {
      addresses_[patch.address] = buffers.output<std::byte>(patch.position) + patch.offset;
    }

    if (!prerequisites_.empty()) {  // The device is asynchronous, so no kernel throws and nothing needs undoing.
      const auto start_numbered = [&](size_t i) { start(launches_[i]); };
      return backend_.run_side_by_side(prerequisites_, std::cref(start_numbered));
    }
    if (unsafe_steps_ > 0) run_unsafe_steps(buffers);
    for (const Launch& launch : std::span(launches_).subspan(unsafe_steps_)) start(launch);
  }

 private:
  struct Launch {
    std::function<void(const Buffers&)> run;
    size_t inputs;  // Positions in `addresses_`.
    size_t outputs;
    size_t scratch_offset;
  };

  // An address that depends on the buffers of the call.
  struct Patch {
    size_t address;
    size_t position;
    int64_t offset;
  };

  void start(const Launch& launch) {
    launch.run({addresses_.data() + launch.inputs, addresses_.data() + launch.outputs, arena_ + launch.scratch_offset});
  }

  [[gnu::noinline]] void run_unsafe_steps(const Buffers& buffers) {
    UndoLog log(backend_);
    for (const size_t output : guarded_) log.guard(buffers.outputs[output]);
    try {
      for (const Launch& launch : std::span(launches_).first(unsafe_steps_)) start(launch);
    } catch (...) {
      log.roll_back();
      throw;
    }
  }

  void add_address(const Buffer& buffer, int64_t offset) {
    if (buffer.kind == Buffer::Kind::constant) {
      return addresses_.push_back(static_cast<std::byte*>(constants_[buffer.position].node().data) + offset);
    }
    auto& patches = buffer.kind == Buffer::Kind::input    ? in_inputs_
                    : buffer.kind == Buffer::Kind::output ? in_outputs_
                                                          : in_arena_;
    patches.push_back({addresses_.size(), buffer.position, offset});
    addresses_.push_back(nullptr);
  }

  Backend& backend_;
  std::vector<Tensor> constants_;
  std::vector<Launch> launches_;
  std::vector<size_t> guarded_;
  size_t unsafe_steps_;          // The launches that run under an UndoLog.
  Prerequisites prerequisites_;  // Empty if the launches run in order.
  std::vector<void*> addresses_;
  std::vector<Patch> in_inputs_, in_outputs_, in_arena_;
  std::byte* arena_ = nullptr;  // The arena that `addresses_` points into.
};

}  // namespace

Kernel compile(const Graph& graph, const Overlay& overlay, std::vector<size_t>* apart) {
  const Device device = device_of(graph).value_or(Device::cpu());
  Backend& backend = backend_for(device);
  Schedule schedule = choose_layouts(graph, overlay);
  schedule.side_by_side = backend.overlaps_kernels();
  plan_memory(schedule, overlay);
  if (apart) *apart = schedule.apart;
  if (schedule.side_by_side) join_steps(schedule, overlay, backend);
  const size_t arena_bytes = schedule.arena_bytes;
  if (logging::debug_enabled()) {
    logging::debug(message("compiled {} nodes into {} kernels with an arena of {} bytes", graph.nodes.size(),
                           schedule.steps.size(), arena_bytes));
  }
  std::vector<Attrs> attributes;  // A kernel may refer to its op's attribute object, and may outlive the graph.
  for (const Node& node : graph.nodes) {
    if (node.attrs.has_object()) attributes.push_back(node.attrs);
  }
  auto run = [executor = std::make_shared<Executor>(std::move(schedule), overlay, backend),
              attributes = std::move(attributes)](const Buffers& buffers) { executor->run(buffers); };
  Kernel kernel{.run = std::move(run), .scratch_bytes = arena_bytes, .implementation = "graph"};
  if (overlay.count > 0 && WriteGuard::of(device)) {
    kernel.run = [unguarded = std::move(kernel.run), overlay](const Buffers& buffers) {
      const WriteGuard::Scope scope({buffers.outputs + overlay.first_output, overlay.count});
      unguarded(buffers);
    };
  }
  return kernel;
}

}  // namespace reel::graph
