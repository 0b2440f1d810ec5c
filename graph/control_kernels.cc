// The kernels of control flow. Each runs its compiled bodies in its own scratch memory.

#include <algorithm>

#include "reel/core/allocator.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/schedule.h"

namespace reel::graph {
namespace {

using Inputs = InlineVector<const void*, 32>;
using Outputs = InlineVector<void*, 32>;

// Removes the unused outputs among the graph's first `count` outputs.
Graph with_used_outputs(Graph graph, const std::vector<bool>& used, size_t count) {
  const std::vector<Value> outputs = std::exchange(graph.outputs, {});
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i >= count || used[i]) graph.outputs.push_back(outputs[i]);
  }
  prune(graph);
  return graph;
}

// Copies one tensor of a fixed spec.
class Copier {
 public:
  explicit Copier(const TensorSpec& spec) : bytes(spec.bytes()), copy_(copy_step(spec, spec)) {}
  void operator()(const void* source, void* destination) const { copy_.run({&source, &destination, nullptr}); }

  size_t bytes;

 private:
  Kernel copy_;
};

// A list of tensors that lie side by side in one block of memory.
class Carries {
 public:
  Carries(const Graph& graph, std::span<const Value> values) {
    for (const TensorSpec& spec : specs_of(graph, values)) {
      copiers_.emplace_back(spec);
      offsets_.push_back(reserve_scratch(bytes, spec.bytes()));
    }
  }

  size_t size() const { return copiers_.size(); }
  const Copier& copier(size_t i) const { return copiers_[i]; }
  void* at(void* block, size_t i) const { return static_cast<std::byte*>(block) + offsets_[i]; }

  // Copies the tensors into the block, and points `tensors` at the copies.
  void move_into(void* block, const void** tensors) const {
    for (size_t i = 0; i < size(); ++i) copiers_[i](std::exchange(tensors[i], at(block, i)), at(block, i));
  }
  void append_addresses(void* block, Outputs& addresses) const {
    for (size_t i = 0; i < size(); ++i) addresses.push_back(at(block, i));
  }
  void copy_out(void* block, void* const* outputs, const std::vector<bool>& used, size_t first) const {
    for (size_t i = 0; i < size(); ++i) {
      if (used[first + i]) copiers_[i](at(block, i), outputs[first + i]);
    }
  }

  size_t bytes = 0;

 private:
  std::vector<Copier> copiers_;
  std::vector<size_t> offsets_;
};

void* after(void* memory, size_t bytes) { return static_cast<std::byte*>(memory) + bytes; }

Kernel prepare_cond(Backend& backend, const std::vector<Graph>& branches, const std::vector<bool>& used) {
  const Kernel if_true = compile(with_used_outputs(branches[0], used, used.size()));
  const Kernel if_false = compile(with_used_outputs(branches[1], used, used.size()));
  auto run = [=, &backend](const Buffers& buffers) {
    Outputs outputs;
    for (size_t i = 0; i < used.size(); ++i) {
      if (used[i]) outputs.push_back(buffers.outputs[i]);
    }
    const Buffers operands{buffers.inputs + 1, outputs.data(), buffers.scratch};
    backend.run_either(buffers.inputs[0], [&] { if_true.run(operands); }, [&] { if_false.run(operands); });
  };
  return {.run = std::move(run), .scratch_bytes = std::max(if_true.scratch_bytes, if_false.scratch_bytes)};
}

// The carries live at the start of the scratch memory, where the body updates them in place.
Kernel prepare_scan(const Graph& body, ScanAttrs attrs, const std::vector<bool>& used) {
  const size_t xs = attrs.xs, ys = attrs.ys;
  const Carries carries(body, std::span(body.outputs).subspan(ys));
  const Graph pruned = with_used_outputs(body, used, ys);
  const Kernel step = compile(pruned, {xs, pruned.outputs.size() - carries.size(), carries.size()});
  const auto row_bytes = [&](std::span<const Value> values) {
    std::vector<size_t> bytes;
    for (const Value value : values) bytes.push_back(body.values[value].bytes());
    return bytes;
  };

  auto run = [=, input_bytes = row_bytes(body.inputs), output_bytes = row_bytes(body.outputs)](const Buffers& buffers) {
    Inputs inputs(buffers.inputs, buffers.inputs + input_bytes.size());
    carries.move_into(buffers.scratch, inputs.data() + xs);
    Outputs outputs(std::count(used.begin(), used.begin() + attrs.ys, true));
    carries.append_addresses(buffers.scratch, outputs);
    for (int64_t done = 0; done < attrs.length; ++done) {
      const size_t t = attrs.reverse ? attrs.length - 1 - done : done;
      for (size_t i = 0; i < xs; ++i) inputs[i] = buffers.input<std::byte>(i) + t * input_bytes[i];
      for (size_t i = 0, next = 0; i < ys; ++i) {
        if (used[i]) outputs[next++] = after(buffers.outputs[i], t * output_bytes[i]);
      }
      for (size_t i = 0, history = output_bytes.size(); i < carries.size(); ++i, ++history) {
        if (used[history]) {
          carries.copier(i)(inputs[xs + i], after(buffers.outputs[history], t * carries.copier(i).bytes));
        }
      }
      step.run({inputs.data(), outputs.data(), after(buffers.scratch, carries.bytes)});
    }
    carries.copy_out(buffers.scratch, buffers.outputs, used, ys);
  };
  return {.run = std::move(run), .scratch_bytes = carries.bytes + step.scratch_bytes};
}

// A compiled loop body. It updates its first inputs in place, in a block at the start of the scratch memory.
struct Iteration {
  explicit Iteration(const Graph& graph)
      : carries(graph, graph.outputs),
        kernel(compile(graph, {0, 0, graph.outputs.size()})),
        input_count(graph.inputs.size()) {}

  size_t scratch_bytes() const { return carries.bytes + kernel.scratch_bytes; }

  // Copies the carries into the scratch memory, and returns the addresses of the graph's inputs.
  Inputs start(const void* const* given, void* scratch) const {
    Inputs inputs(given, given + input_count);
    carries.move_into(scratch, inputs.data());
    return inputs;
  }
  void run(const Inputs& inputs, void* scratch) const {
    kernel.run({inputs.data(), const_cast<void* const*>(inputs.data()), after(scratch, carries.bytes)});
  }

  Carries carries;
  Kernel kernel;
  size_t input_count;
};

Kernel prepare_while(Backend& backend, const Graph& body, const std::vector<bool>& used) {
  const Iteration step(body);
  auto run = [=, &backend](const Buffers& buffers) {
    const Inputs inputs = step.start(buffers.inputs, buffers.scratch);
    const auto iterate = [&] { step.run(inputs, buffers.scratch); };
    backend.run_while(inputs[0], std::cref(iterate));
    step.carries.copy_out(buffers.scratch, buffers.outputs, used, 0);
  };
  return {.run = std::move(run), .scratch_bytes = step.scratch_bytes()};
}

// The host drives this loop and allocates as it goes, since the number of carries to save is not known in advance.
Kernel prepare_while_backward(Backend& backend, const std::vector<Graph>& graphs, const std::vector<bool>& used) {
  const Iteration forward(graphs[0]), backward(graphs[1]);
  auto run = [=, &backend](const Buffers& buffers) {
    const size_t gradients = backward.carries.size();
    std::vector<Storage> saved;
    for (const Inputs inputs = forward.start(buffers.inputs + gradients, buffers.scratch); backend.holds(inputs[0]);) {
      forward.carries.move_into(saved.emplace_back(backend.allocator().allocate(forward.carries.bytes)).data(),
                                Inputs(inputs).data());
      forward.run(inputs, buffers.scratch);
    }
    for (Inputs inputs = backward.start(buffers.inputs, buffers.scratch); !saved.empty(); saved.pop_back()) {
      for (size_t i = 0; i < forward.carries.size(); ++i) {
        inputs[gradients + i] = forward.carries.at(saved.back().data(), i);
      }
      backward.run(inputs, buffers.scratch);
    }
    backward.carries.copy_out(buffers.scratch, buffers.outputs, used, 0);
  };
  return {.run = std::move(run), .scratch_bytes = std::max(forward.scratch_bytes(), backward.scratch_bytes())};
}

}  // namespace

Kernel prepare_control_flow(Device device, const Node& node, const std::vector<bool>& used) {
  const std::vector<Graph>& graphs = subgraphs_of(node.attrs);
  Backend& backend = backend_for(device);
  if (node.op == &cond_op) return prepare_cond(backend, graphs, used);
  if (node.op == &scan_op) return prepare_scan(graphs[0], node.attrs.as<ScanAttrs>(), used);
  return node.op == &while_op ? prepare_while(backend, graphs[0], used) : prepare_while_backward(backend, graphs, used);
}

}  // namespace reel::graph
