// Fusion makes one sweep over the nodes. A group stays open, and can grow, until a node outside it needs one of its
// values. The group is then emitted just before that node. So open groups never depend on each other, and any two can
// merge without forming a cycle.

#include <algorithm>
#include <deque>
#include <memory>

#include "reel/core/backend.h"
#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

struct Group {
  Shape shape;
  std::vector<Node> nodes;
  std::vector<Value> inputs;
};

void add_once(std::vector<Value>& values, Value value) {
  if (std::ranges::count(values, value) == 0) values.push_back(value);
}

class Fuser {
 public:
  explicit Fuser(Graph& graph)
      : graph_(graph), uses_(count_uses(graph)), open_(graph.values.size()), sums_(graph.values.size()) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (fusable(node)) {
        absorb(std::move(node));
        continue;
      }
      for (const Value input : node.inputs) close(open_[input]);
      graph_.nodes.push_back(std::move(node));
    }
    for (Group& group : groups_) close(&group);
  }

 private:
  bool fusable(const Node& node) const {
    if (!is_fusable(graph_, node)) return false;
    if (node.op != &prim::sum) return true;
    const Group* group = open_[node.inputs[0]];
    return group && !sums_[node.inputs[0]] && graph_.values[node.outputs[0]].size() <= FusedLoop::max_sum_size &&
           group->nodes.size() < FusedLoop::max_instructions;
  }

  void absorb(Node node) {
    const bool is_sum = node.op == &prim::sum;
    const Shape& shape = graph_.values[is_sum ? node.inputs[0] : node.outputs[0]].shape;
    // A sum is complete only when its loop has ended.
    for (const Value input : node.inputs) {
      if (open_[input] && (sums_[input] || open_[input]->shape != shape)) close(open_[input]);
    }

    // Merges the groups of the inputs, as far as the limits allow. The first group grows in place, so a chain is not
    // copied.
    Group* group = nullptr;
    for (const Value input : node.inputs) {
      Group* source = open_[input];
      if (!source || source == group) continue;
      const size_t instructions = source->nodes.size() + (group ? group->nodes.size() : 0) + 1;
      const size_t inputs = source->inputs.size() + (group ? group->inputs.size() : 0) + node.inputs.size() - 1;
      if (instructions > FusedLoop::max_instructions || inputs > FusedLoop::max_inputs) {
        close(source);
      } else if (group) {
        move_into(*group, *source);
      } else {
        group = source;
      }
    }
    if (!group) group = &groups_.emplace_back(Group{shape});

    for (const Value input : node.inputs) {
      if (open_[input] != group) add_once(group->inputs, input);
    }
    open_[node.outputs[0]] = group;
    sums_[node.outputs[0]] = is_sum;
    group->nodes.push_back(std::move(node));
  }

  void move_into(Group& group, Group& source) {
    for (const Value input : source.inputs) add_once(group.inputs, input);
    for (Node& node : std::exchange(source.nodes, {})) {
      open_[node.outputs[0]] = &group;
      group.nodes.push_back(std::move(node));
    }
  }

  void close(Group* group) {
    if (!group || group->nodes.empty()) return;
    for (const Node& node : group->nodes) open_[node.outputs[0]] = nullptr;
    graph_.nodes.push_back(group->nodes.size() == 1 ? std::move(group->nodes[0]) : make_loop(*group));
    *group = {};
  }

  Node make_loop(const Group& group) const {
    auto loop = std::make_shared<FusedLoop>();
    loop->shape = group.shape;
    loop->input_count = group.inputs.size();
    std::vector<Value> numbered = group.inputs;
    std::vector<size_t> uses_inside(group.inputs.size() + group.nodes.size());
    for (const Node& node : group.nodes) {
      FusedLoop::Instruction instruction{node.op, {}, graph_.values[node.outputs[0]]};
      if (node.op == &prim::sum) instruction.summed = node.attrs.as<ReduceAttrs>().axes;
      for (const Value input : node.inputs) {
        ++uses_inside[instruction.operands.emplace_back(std::ranges::find(numbered, input) - numbered.begin())];
      }
      loop->instructions.push_back(std::move(instruction));
      numbered.push_back(node.outputs[0]);
    }

    Node fused{&fused::loop, {}, {group.inputs.begin(), group.inputs.end()}};
    for (size_t i = loop->input_count; i < numbered.size(); ++i) {
      if (uses_inside[i] > 0 && uses_inside[i] == uses_[numbered[i]]) continue;
      loop->outputs.push_back(i - loop->input_count);
      fused.outputs.push_back(numbered[i]);
    }
    fused.attrs = Attrs({}, std::move(loop));
    return fused;
  }

  Graph& graph_;
  std::vector<size_t> uses_;
  std::vector<Group*> open_;  // For each value, the open group that computes it.
  std::vector<bool> sums_;
  std::deque<Group> groups_;
};

}  // namespace

bool is_fusable(const Graph& graph, const Node& node) {
  if (node.outputs.size() != 1 || may_fail(graph, node)) return false;
  const TensorSpec& result = graph.values[node.outputs[0]];
  return result.size() > 0 &&
         backend_for(result.device).can_fuse(*node.op, graph.values[node.inputs.back()].dtype, result.dtype);
}

void fuse_loops(Graph& graph) { Fuser(graph).run(); }

}  // namespace reel::graph
