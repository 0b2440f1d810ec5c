// Moves values across the borders of control flow: small constants into the bodies, and unchanged values and invariant
// work out of them.

#include <algorithm>
#include <optional>

#include "reel/autograd/patches.h"
#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/sweeps.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// A broadcast element counts once.
int64_t stored_elements(const Tensor& tensor) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < tensor.ndim(); ++axis) count *= tensor.strides()[axis] == 0 ? 1 : tensor.shape()[axis];
  return count;
}

// Each body takes the node's last inputs. This is how many of those are the same whenever a body runs.
size_t count_invariants(const Node& node) {
  if (!is_loop(node)) return subgraphs_of(node.attrs)[0].inputs.size();
  const Graph& first = subgraphs_of(node.attrs)[0];
  const LoopLists n(node);
  return first.inputs.size() - n.xs - (first.outputs.size() - n.ys);
}

// The body's input becomes unused, and drop_unused then removes it.
void pass_constants_in(const Node& node, const std::vector<Tensor>& small_constants, Graph& body) {
  const size_t skipped = node.inputs.size() - body.inputs.size();
  for (size_t i = body.inputs.size() - count_invariants(node); i < body.inputs.size(); ++i) {
    const Tensor& constant = small_constants[node.inputs[skipped + i]];
    if (!constant.defined()) continue;
    body.constants.push_back({body.inputs[i], constant});
    body.inputs[i] = body.add_value(constant.spec());
  }
}

// The node's outputs that are the same as an input, and those inputs.
using Unchanged = std::vector<std::pair<size_t, Value>>;

Unchanged unchanged_operands(const Node& cond) {
  const std::vector<Graph>& branches = subgraphs_of(cond.attrs);
  Unchanged unchanged;
  for (size_t i = 0; i < cond.outputs.size(); ++i) {
    const auto operand_of = [&](const Graph& branch) -> size_t {
      return std::ranges::find(branch.inputs, branch.outputs[i]) - branch.inputs.begin() + 1;
    };
    const size_t operand = operand_of(branches[0]);
    if (operand < cond.inputs.size() && operand == operand_of(branches[1])) {
      unchanged.emplace_back(i, cond.inputs[operand]);
    }
  }
  return unchanged;
}

// Also makes the bodies read each such carry from a new invariant.
Unchanged unchanged_carries(Node& loop) {
  const LoopLists n(loop);
  const Sweeps sweeps(subgraphs_of(loop.attrs));
  std::vector<Graph> bodies = subgraphs_of(loop.attrs);
  Unchanged unchanged;
  for (size_t own = 0; own < bodies.size(); ++own) {
    for (size_t i = 0; n.ys + i < bodies[own].outputs.size(); ++i) {
      if (bodies[own].outputs[n.ys + i] != bodies[own].inputs[n.xs + i]) continue;
      const TensorSpec spec = bodies[own].values[bodies[own].inputs[n.xs + i]];
      const size_t input = sweeps.begin(own) + n.xs + i, output = sweeps.begin(own) + n.ys + i;
      for (size_t reader = 0; reader < bodies.size(); ++reader) {
        std::vector<Value>& inputs = bodies[reader].inputs;
        inputs.push_back(bodies[reader].add_value(spec));
        if (reader >= own) std::swap(inputs[input - sweeps.begin(reader)], inputs.back());
      }
      bodies[own].outputs[n.ys + i] = bodies[own].inputs[n.xs + i];
      loop.inputs.push_back(loop.inputs[input]);
      if (output < loop.outputs.size()) unchanged.emplace_back(output, loop.inputs[input]);
    }
  }
  set_bodies(loop, loop.attrs, std::move(bodies));
  return unchanged;
}

// Control flow would copy a tensor that it only passes on. Its readers take the original instead.
void bypass_unchanged(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool is_cond = node.op == &cond_op;
    const Unchanged unchanged = is_loop(node) ? unchanged_carries(node)
                                : is_cond     ? unchanged_operands(node)
                                              : Unchanged();
    for (const auto& [output, original] : unchanged) {
      const TensorSpec spec = graph.values[original];
      const Value result = std::exchange(node.outputs[output], graph.add_value(spec));
      graph.nodes.push_back({&prim::reshape, spec.shape, {original}, {result}});
    }
    graph.nodes.push_back(std::move(node));
  }
  remove_identities(graph);
}

// Appends the invariant nodes of a loop's body to the graph, and passes their results to the loop.
class Hoisting {
 public:
  Hoisting(Graph& graph, Node& loop, Graph& body)
      : graph_(graph), loop_(loop), body_(body), invariants_(body.values.size()) {
    const size_t skipped = loop.inputs.size() - body.inputs.size();
    for (size_t i = body.inputs.size() - count_invariants(loop); i < body.inputs.size(); ++i) {
      invariants_[body.inputs[i]] = {loop.inputs[skipped + i], body.values[body.inputs[i]].size()};
    }
    for (const auto& [value, tensor] : body.constants) {
      graph.constants.push_back({define(value, stored_elements(tensor)), tensor});
    }
  }

  void run() {
    for (Node& node : std::exchange(body_.nodes, {})) {
      if (!move_out(node)) body_.nodes.push_back(std::move(node));
    }
  }

 private:
  struct Invariant {
    std::optional<Value> outside;  // Nothing if the value is not invariant.
    int64_t stored = 0;            // The elements that it has in memory.
  };

  Value define(Value inside, int64_t stored) {
    const Value outside = graph_.add_value(body_.values[inside]);
    invariants_[inside] = {outside, stored};
    return outside;
  }

  // A while loop may never run its body, so nothing that can fail or take for ever may leave it. A user's kernel may
  // have effects, and a checkpoint's values are meant to be computed late.
  bool may_leave(const Node& node) const {
    if (node.inputs.empty() || node.attrs.has_object() || node.op->prepare || node.op == &recompute_op) return false;
    return loop_.op == &scan_op || !may_fail(body_, node);
  }

  // Returns whether the body no longer needs the node.
  bool move_out(const Node& node) {
    if (!may_leave(node)) return false;
    Node copy = node;
    int64_t stored = 0;
    for (Value& input : copy.inputs) {
      const Invariant& invariant = invariants_[input];
      if (!invariant.outside) return false;
      stored += invariant.stored;
      input = *invariant.outside;
    }
    // A result that is larger than the operands is cheaper to compute in a fused loop than to keep and read back.
    const auto size_of = [&](Value value) { return body_.values[value].size(); };
    const bool grows = std::ranges::any_of(node.outputs, [&](Value v) { return size_of(v) > stored + few_elements; });
    if (grows && !node.op->view) return false;
    for (Value& output : copy.outputs) output = define(output, std::min(size_of(output), stored));
    graph_.nodes.push_back(copy);

    // A loop would copy a view to make it row-major. So a view stays, unless it is a reshape that may copy much.
    const bool may_copy = node.op == &prim::reshape && !grows && size_of(node.outputs[0]) > few_elements;
    if (node.op->view && !may_copy) return false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      body_.inputs.push_back(node.outputs[i]);
      loop_.inputs.push_back(copy.outputs[i]);
    }
    return true;
  }

  Graph& graph_;
  Node& loop_;
  Graph& body_;
  std::vector<Invariant> invariants_;
};

void hoist_from(Graph& graph, Node& loop) {
  for (size_t own = 0; own < subgraphs_of(loop.attrs).size(); ++own) {
    std::vector<Graph> bodies = subgraphs_of(loop.attrs);
    const size_t old_count = loop.inputs.size();
    Hoisting(graph, loop, bodies[own]).run();
    for (size_t other = 0; other < bodies.size(); ++other) {
      for (size_t i = old_count; i < loop.inputs.size() && other != own; ++i) {
        bodies[other].inputs.push_back(bodies[other].add_value(graph.values[loop.inputs[i]]));
      }
    }
    set_bodies(loop, loop.attrs, std::move(bodies));
  }
}

}  // namespace

void hoist_invariants(Graph& graph) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.op == &scan_op ? node.attrs.as<ScanAttrs>().length > 1 : is_loop(node)) hoist_from(graph, node);
    graph.nodes.push_back(std::move(node));
  }
  drop_unused(graph);
}

// Equal nodes of a body are not merged yet, since accumulate_in_place needs each sum to have its own terms.
void simplify_bodies(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return is_control_flow(*node.op); })) return;
  std::vector<Tensor> small_constants(graph.values.size());
  for (const auto& [value, tensor] : graph.constants) {
    if (stored_elements(tensor) <= few_elements) small_constants[value] = tensor;
  }
  for (Node& node : graph.nodes) {
    if (!is_control_flow(*node.op)) continue;
    edit_bodies(node, [&](Graph& body) {
      pass_constants_in(node, small_constants, body);
      inline_calls(body);
      prune(body);
      remove_identities(body);
      fold_constants(body);
      remove_identities(body);
      prune(body);
      simplify_bodies(body);
      accumulate_in_place(body);
    });
  }
  bypass_unchanged(graph);
  drop_unused(graph);
  hoist_invariants(graph);
}

}  // namespace reel::graph
