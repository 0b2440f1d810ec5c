// Dead-code removal that looks inside control flow. A carry is dead if only dead values depend on it, however many
// iterations run.

#include <algorithm>
#include <map>

#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/sweeps.h"

namespace reel::graph {
namespace {

using Flags = std::vector<bool>;

// The results of needed_inputs so far. Without them, each level of nested loops would double the time.
using Answers = std::map<std::pair<const Node*, Flags>, Flags>;

// Which inputs of a control-flow node are needed, if the flagged outputs are used.
Flags needed_inputs(const Node& node, const Flags& used, Answers& answers);

bool is_transparent(const Node& node) { return is_loop(node) || node.op == &cond_op; }

bool any_of(const Flags& flags) { return std::ranges::find(flags, true) != flags.end(); }

Flags part_of(const Flags& flags, size_t begin, size_t end) {
  return {flags.begin() + static_cast<ptrdiff_t>(begin), flags.begin() + static_cast<ptrdiff_t>(end)};
}

Flags flags_of(const Flags& live, std::span<const Value> values) {
  Flags flags;
  for (const Value value : values) flags.push_back(live[value]);
  return flags;
}

Flags live_values(const Graph& graph, const Flags& used_outputs, Answers& answers) {
  Flags live(graph.values.size());
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (used_outputs[i]) live[graph.outputs[i]] = true;
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](Value output) { return live[output]; })) continue;
    const Flags inputs = is_transparent(*node) ? needed_inputs(*node, flags_of(live, node->outputs), answers) : Flags();
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (inputs.empty() || inputs[i]) live[node->inputs[i]] = true;
    }
  }
  return live;
}

// Which outputs one of the node's bodies has to compute. A carry is computed if its initial value is needed.
Flags needed_results(const Node& node, size_t body, const Flags& used, const Flags& inputs) {
  if (node.op == &cond_op) return used;
  const LoopLists n(node);
  const Sweeps sweeps(subgraphs_of(node.attrs));
  Flags results = part_of(used, 0, n.ys);
  for (size_t i = sweeps.begin(body); i < sweeps.end(body) - n.ys; ++i) results.push_back(inputs[n.xs + i]);
  return results;
}

// Every body takes the node's last inputs.
Flags needed_inputs(const Node& node, const Flags& used, Answers& answers) {
  if (const auto known = answers.find({&node, used}); known != answers.end()) return known->second;
  const std::vector<Graph>& bodies = subgraphs_of(node.attrs);
  Flags inputs(node.inputs.size()), before;
  if (node.op == &cond_op) {
    inputs[0] = true;
  } else if (node.op == &scan_op) {
    const LoopLists n(node);
    for (size_t i = 0; i < n.carries; ++i) inputs[n.xs + i] = used[n.ys + i] || used[n.first_history() + i];
  } else {
    std::copy(used.begin(), used.end(), inputs.begin());
    inputs[Sweeps(bodies).begin(0)] = true;  // The condition.
  }
  do {
    before = inputs;
    for (size_t body = 0; body < bodies.size(); ++body) {
      const Flags live = live_values(bodies[body], needed_results(node, body, used, inputs), answers);
      for (size_t i = inputs.size() - bodies[body].inputs.size(); const Value input : bodies[body].inputs) {
        inputs[i] = inputs[i] || live[input];
        ++i;
      }
    }
    if (!any_of(inputs)) inputs[0] = true;  // An op takes its device from its first input.
  } while (is_loop(node) && inputs != before);
  return answers[{&node, used}] = inputs;
}

void trim(Node& node, const Flags& used, const Flags& inputs) {
  std::vector<Graph> bodies = subgraphs_of(node.attrs);
  Flags outputs = node.op == &cond_op ? used : inputs;
  Attrs words = node.attrs;
  if (node.op == &scan_op) {
    const LoopLists n(node);
    auto attrs = node.attrs.as<ScanAttrs>();
    outputs = needed_results(node, 0, used, inputs);
    for (size_t i = 0; i < n.carries; ++i) outputs.push_back(inputs[n.xs + i]);
    attrs.xs = std::count(inputs.begin(), inputs.begin() + attrs.xs, true);
    attrs.ys = std::count(used.begin(), used.begin() + attrs.ys, true);
    words = attrs;
  }
  for (size_t i = 0; i < bodies.size(); ++i) {
    keep_only(bodies[i].inputs, part_of(inputs, inputs.size() - bodies[i].inputs.size(), inputs.size()));
    keep_only(bodies[i].outputs, needed_results(node, i, used, inputs));
    drop_unused(bodies[i]);
  }
  keep_only(node.inputs, inputs);
  keep_only(node.outputs, outputs);
  set_bodies(node, std::move(words), std::move(bodies));
}

}  // namespace

void drop_unused(Graph& graph) {
  Answers answers;
  const Flags live = live_values(graph, Flags(graph.outputs.size(), true), answers);
  for (Node& node : graph.nodes) {
    if (!is_transparent(node)) continue;
    if (const Flags used = flags_of(live, node.outputs); any_of(used))
      trim(node, used, needed_inputs(node, used, answers));
  }
  prune(graph);
}

}  // namespace reel::graph
