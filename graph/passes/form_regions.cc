// Each large nest becomes a region, and so does each run of small statements. A statement that is only one op stays as
// it is, since that op's kernel does as well.

#include <algorithm>
#include <memory>
#include <numeric>
#include <set>
#include <unordered_map>

#include "reel/code/nest.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/regions/region.h"
#include "reel/graph/regions/statements.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

constexpr size_t most_statements = 2048;  // In a region. It bounds the values that wait in a region's memory.

// The iterations of a scan, times those of the longest scan inside it.
int64_t count_steps(const Node& scan) {
  constexpr int64_t plenty = int64_t{1} << 31;
  int64_t inner = 1;
  for (const Node& node : subgraphs_of(scan.attrs)[0].nodes) {
    if (node.op == &scan_op) inner = std::max(inner, count_steps(node));
  }
  return std::min(plenty, std::min(plenty, scan.attrs.as<ScanAttrs>().length) * inner);
}

// Statements that become one region, or that stay as nodes.
struct Unit {
  std::vector<const Node*> roots;
  std::set<const Node*> nodes;
  std::vector<Value> inputs;
  size_t statements = 0;
  bool is_small = false;
  bool gains = false;  // Whether code is faster than a kernel, even for a single op.

  bool is_region() const {
    const auto computes = [](const Node* node) { return !node->op->view; };
    return gains || std::ranges::count_if(nodes, computes) > (std::ranges::any_of(roots, computes) ? 1 : 0);
  }
};

class Former {
 public:
  explicit Former(const Graph& graph)
      : graph_(graph),
        producers_(graph.values.size()),
        constants_(graph.values.size()),
        holders_(graph.values.size()),
        is_needed_(graph.values.size()),
        is_defined_(graph.values.size(), true) {
    std::iota(holders_.begin(), holders_.end(), 0);
    for (const Node& node : graph.nodes) {
      for (const Value output : node.outputs) {
        producers_[output] = &node;
        is_defined_[output] = false;
      }
    }
    for (const Constant& constant : graph.constants) constants_[constant.value] = &constant.tensor;
  }

  std::vector<Node> run() && {
    std::vector<Unit> units;
    for (const Statement& statement : plan_statements(graph_)) {
      if (statement.role == Role::alias) {
        holders_[statement.roots[0]->outputs[0]] = holders_[statement.reads[0]];
        continue;
      }
      const bool small = joins_others(statement);
      if (units.empty() || !small || !units.back().is_small || units.back().statements == most_statements) {
        units.push_back({.is_small = small});
      }
      add(units.back(), statement);
    }
    for (const Value output : graph_.outputs) is_needed_[holders_[output]] = true;
    for (const Unit& unit : units) unit.is_region() ? emit_region(unit) : emit_nodes(unit);
    for (const Value output : graph_.outputs) define(output);
    return std::move(nodes_);
  }

 private:
  // A region that can fail has a large Variable copied before it updates it, whereas the writes of a scatter's kernel
  // can be undone. A loop repays that copy if it runs long enough.
  bool joins_others(const Statement& statement) const {
    if (statement.role == Role::kernel || !is_small(graph_, statement)) return false;
    const Node& node = *statement.roots[0];
    if (statement.role != Role::scatter && statement.role != Role::control) return true;
    const std::vector<std::optional<size_t>> updated = updated_inputs(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const int64_t size = graph_.values[node.outputs[i]].size();
      if (size <= small_size || (node.op == &scan_op && (i >= updated.size() || !updated[i]))) continue;
      if (node.op == &scan_op && size / 256 <= count_steps(node)) continue;
      if (node.op != &while_op || is_input(holders_[node.inputs[i]])) return false;
    }
    return true;
  }

  bool is_input(Value value) const { return !producers_[value] && !constants_[value]; }

  void add(Unit& unit, const Statement& statement) {
    for (Value value : statement.reads) {
      if (const Value holder = holders_[value]; !is_root_of(unit, holder)) {
        unit.inputs.push_back(value);
        is_needed_[holder] = true;
        continue;
      }
      while (holders_[value] != value && unit.nodes.insert(producers_[value]).second)
        value = producers_[value]->inputs[0];
    }
    unit.roots.insert(unit.roots.end(), statement.roots.begin(), statement.roots.end());
    unit.nodes.insert(statement.nodes.begin(), statement.nodes.end());
    ++unit.statements;

    unit.gains = unit.gains || (unit.is_small ? statement.role == Role::control : has_short_rows(statement));
  }

  // A kernel's vectors run along the last axis, and so are nearly empty if that axis is short. But a kernel reduces
  // only the distinct elements of a broadcast tensor.
  bool has_short_rows(const Statement& statement) const {
    const Node& root = *statement.roots[0];
    const auto is_broadcast = [](const Node* node) { return node->op == &prim::broadcast_to; };
    if (statement.role || root.op->view || std::ranges::any_of(statement.nodes, is_broadcast)) return false;
    const bool reduces = role_of(graph_, root) == Role::short_reduction;
    int64_t row = 1;
    for (const int64_t size : reduces ? graph_.values[root.inputs.back()].shape : statement.shape)
      row = size > 1 ? size : row;
    return row < 8;
  }

  // Only a root's result is read from memory, so it is enough that the unit has the node.
  bool is_root_of(const Unit& unit, Value value) const { return unit.nodes.contains(producers_[value]); }

  // Views are added to the graph when they are first needed there.
  void define(Value value) {
    const size_t first = nodes_.size();
    for (; !is_defined_[value]; value = producers_[value]->inputs[0]) {
      nodes_.push_back(*producers_[value]);
      is_defined_[value] = true;
    }
    std::reverse(nodes_.begin() + static_cast<int64_t>(first), nodes_.end());
  }

  void emit(Node node) {
    for (const Value input : node.inputs) define(input);
    for (const Value output : node.outputs) is_defined_[output] = true;
    nodes_.push_back(std::move(node));
  }

  void emit_nodes(const Unit& unit) {
    for (const Node* root : unit.roots) emit(*root);
  }

  void emit_region(const Unit& unit) {
    Graph inside;
    Node region{&region_op};
    std::unordered_map<Value, Value> renamed;
    const auto rename = [&](Value value) { return renamed[value] = inside.add_value(graph_.values[value]); };
    // An op takes its device from its first input, so there has to be one.
    const bool has_variable_input = std::ranges::any_of(unit.inputs, [&](Value input) { return !constants_[input]; });
    for (const Value input : unit.inputs) {
      if (renamed.contains(input)) continue;
      if (constants_[input] && (has_variable_input || !region.inputs.empty())) {
        inside.constants.push_back({rename(input), *constants_[input]});
      } else {
        inside.inputs.push_back(rename(input));
        region.inputs.push_back(input);
      }
    }
    for (const Node* original : unit.nodes) {
      Node& node = inside.nodes.emplace_back(*original);
      for (Value& input : node.inputs) input = renamed.at(input);
      for (Value& output : node.outputs) {
        const Value outer = std::exchange(output, rename(output));
        if (!is_needed_[outer]) continue;
        region.outputs.push_back(outer);
        inside.outputs.push_back(output);
      }
    }
    region.attrs = Attrs({}, std::make_shared<Region>(std::move(inside)));
    emit(std::move(region));
  }

  const Graph& graph_;
  std::vector<const Node*> producers_;
  std::vector<const Tensor*> constants_;
  std::vector<Value> holders_;  // For an alias, the value whose memory it shares. For any other value, itself.
  std::vector<bool> is_needed_, is_defined_;
  std::vector<Node> nodes_;
};

}  // namespace

bool generates_code(const Graph& graph) {
  const auto computes = [&](const Node& node) { return !node.op->view && graph.values[node.outputs[0]].size() > 0; };
  const std::optional<Device> device = device_of(graph);
  return device && std::ranges::any_of(graph.nodes, computes) && backend_for(*device).vector_bytes() > 0;
}

void form_regions(Graph& graph) {
  if (!generates_code(graph)) return;
  graph.nodes = Former(graph).run();
  prune(graph);
}

}  // namespace reel::graph
