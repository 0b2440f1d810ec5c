#include "reel/graph/sweeps.h"

#include <algorithm>
#include <numeric>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/saved_reads.h"

namespace reel::graph {
namespace {

using Span = std::span<const Tensor>;

std::vector<Tensor> picked(Span state, std::span<const size_t> positions) {
  std::vector<Tensor> tensors;
  for (const size_t position : positions) tensors.push_back(state[position]);
  return tensors;
}

std::vector<Tensor> replaced(std::vector<Tensor> state, std::span<const size_t> positions, Span tensors) {
  for (size_t i = 0; i < std::min(positions.size(), tensors.size()); ++i) state[positions[i]] = tensors[i];
  return state;
}

// A capture that has values and is no part of the state is a constant of the graphs that were traced again. It becomes
// a constant of the new graphs too, so that the passes see it.
void bind_constants(Closure& closure, Span state) {
  for (size_t i = closure.captures.size(); i-- > 0;) {
    const Tensor& capture = closure.captures[i];
    const auto is_capture = [&](const Tensor& tensor) { return tensor.defined() && &tensor.node() == &capture.node(); };
    if (is_placeholder(capture) || std::ranges::any_of(state, is_capture)) continue;
    for (Graph& graph : closure.graphs) {
      const auto input = graph.inputs.end() - static_cast<ptrdiff_t>(closure.captures.size() - i);
      graph.constants.push_back({*input, capture});
      graph.inputs.erase(input);
    }
    closure.captures.erase(closure.captures.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace

Sweeps::Sweeps(std::span<const Graph> bodies) : graphs(bodies), bounds_(bodies.size() + 1) {
  for (size_t sweep = size(); sweep-- > 0;) bounds_[sweep] = begin(sweep) + graphs[sweep].outputs.size();
}

Carried Sweeps::carried() const {
  Carried carried;
  for (size_t sweep = 0; sweep < size(); ++sweep) {
    std::vector<size_t>& positions = carried.emplace_back(end(sweep) - begin(sweep));
    std::iota(positions.begin(), positions.end(), begin(sweep));
  }
  return carried;
}

std::vector<bool> Sweeps::saved() const {
  std::vector<bool> read(carry_count());
  for (size_t sweep = size(); sweep-- > 0;) {
    const Graph& graph = graphs[sweep];
    const std::vector<size_t> uses = count_uses(graph);
    for (size_t i = 0, first = begin(sweep); first + i < read.size(); ++i) {
      const bool is_own = i < graph.outputs.size();
      if (is_own && graph.outputs[i] == graph.inputs[i]) read[first + i] = false;
      if (!is_own && uses[graph.inputs[i]] > 0) read[first + i] = true;
    }
  }
  return read;
}

std::vector<Tensor> traced_sweeps(std::vector<Tensor> state, const Carried& carried, const SweepStep& step) {
  std::vector<size_t> positions;
  std::vector<FlatFunction> bodies;
  for (const std::vector<size_t>& own : carried) {
    positions.insert(positions.begin(), own.begin(), own.end());
    bodies.emplace_back([&, sweep = bodies.size()](const std::vector<Tensor>& carries) {
      return step(sweep, replaced(state, positions, carries));
    });
  }
  if (bodies.size() == 1) return replaced(state, positions, traced_while(picked(state, positions), bodies[0]));

  Closure closure = trace_functions(bodies, picked(state, positions));
  if (closure.written > 0) {
    fail("while_loop: in a graph, a derivative rule must not write a Variable or draw random numbers");
  }
  bind_constants(closure, state);
  const Sweeps sweeps(closure.graphs);
  for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
    Graph& graph = closure.graphs[sweep];
    SavedReads::forget_carries(graph);
    drop_unused(graph);
    graph.inputs.erase(graph.inputs.begin(), graph.inputs.begin() + static_cast<ptrdiff_t>(sweeps.begin(sweep)));
  }
  const std::vector<Tensor> found = closure.apply(picked(state, positions), [&](const std::vector<Tensor>& inputs) {
    if (bodies.size() == 2) return dispatch_with_graphs(while_backward_op, inputs, {}, std::move(closure.graphs));
    return dispatch_with_graphs(while_sweeps_op, inputs, SweepAttrs{std::ssize(bodies)}, std::move(closure.graphs));
  });
  return replaced(std::move(state), positions, found);
}

Specs infer_sweeps(const Call& call) {
  const std::string_view name = call.op.name;
  const Sweeps sweeps(require_subgraphs(call, graph_count(call.op.attributes, call.attrs)));
  if (&call.op == &while_sweeps_op && sweeps.size() < 3) {
    fail("{}: it has {} sweeps, but must have at least 3", name, sweeps.size());
  }
  Specs inputs = input_specs(call);
  for (size_t sweep = sweeps.size(); sweep-- > 0;) {
    const Graph& graph = sweeps.graphs[sweep];
    const std::span<const TensorSpec> taken = std::span(inputs).subspan(sweeps.begin(sweep));
    require_alike(name, "the operands do not fit the body", taken, specs_of(graph, graph.inputs));
    require_alike(name, "the body changes a carry", taken.first(std::min(taken.size(), graph.outputs.size())),
                  specs_of(graph, graph.outputs));
  }
  const size_t condition = sweeps.begin(0);
  if (condition == sweeps.end(0) || inputs[condition].dtype != DType::boolean || inputs[condition].size() != 1) {
    fail("{}: the condition must be one bool", name);
  }
  inputs.resize(sweeps.output_count());
  return inputs;
}

Tensors run_sweeps(const Call& call) {
  const Sweeps sweeps(subgraphs_of(call.attrs));
  const std::vector<bool> saved = sweeps.saved();
  std::vector<Tensor> state = inputs_of(call);
  std::vector<std::vector<Tensor>> histories(saved.size());  // For each saved carry, its value before each step.
  size_t length = 0;
  for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
    const size_t begin = sweeps.begin(sweep), end = sweeps.end(sweep);
    for (size_t step = 0; sweep == 0 ? state[begin].item<bool>() : step < length; ++step) {
      std::vector<Tensor> seen = state;
      for (size_t earlier = 0; earlier < sweep; ++earlier) {
        for (size_t i = sweeps.begin(earlier); i < sweeps.end(earlier); ++i) {
          if (saved[i]) seen[i] = histories[i][Sweeps::step_of(earlier, sweep, step, length)];
        }
      }
      for (size_t i = begin; i < end; ++i) {
        if (saved[i]) histories[i].push_back(state[i]);
      }
      std::ranges::move(interpret(sweeps.graphs[sweep], Span(seen).subspan(begin)), &state[begin]);
      if (sweep == 0) ++length;
    }
  }
  return as_results(Span(state).first(sweeps.output_count()));
}

}  // namespace reel::graph
