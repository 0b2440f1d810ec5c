// Outlining: the form in which a tape or a transform sees a traced function.

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "reel/autograd/custom_gradient_op.h"
#include "reel/graph/call_op.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// An op that brings its own kernel is a user's op or a collective.
bool has_foreign_rules(const Node& node) {
  if (node.op == &custom_gradient_op || node.op->prepare) return true;
  return is_control_flow(*node.op) && std::ranges::any_of(subgraphs_of(node.attrs), [](const Graph& body) {
           return std::ranges::any_of(body.nodes, has_foreign_rules);
         });
}

// For each node, whether it is a view, a slice or a gather of a large input, of which the graph reads only a small
// part. A tape adds the gradient of such a read in place, so a loop of calls over the rows of a tensor takes linear
// time.
std::vector<bool> sparse_reads(const Graph& graph) {
  constexpr int64_t fewest_elements = 4096, least_ratio = 16;
  std::vector<std::optional<Value>> viewed(graph.values.size());  // The input that each value is a view of.
  std::vector<int64_t> elements_read(graph.values.size());        // Of each input.
  for (const Value input : graph.inputs) viewed[input] = input;
  const auto read_whole = [&](Value value) {
    if (viewed[value]) elements_read[*viewed[value]] += graph.values[value].size();
  };
  for (const Node& node : graph.nodes) {
    const bool is_view = node.op->view && node.inputs.size() == 1, is_gather = node.op == &prim::gather;
    for (const Value input : std::span(node.inputs).subspan(is_view || is_gather ? 1 : 0)) read_whole(input);
    if (!(is_view || is_gather) || !viewed[node.inputs[0]]) continue;
    if (is_view) viewed[node.outputs[0]] = viewed[node.inputs[0]];
    if (is_gather) elements_read[*viewed[node.inputs[0]]] += graph.values[node.outputs[0]].size();
  }
  for (const Value output : graph.outputs) read_whole(output);

  std::vector<bool> is_sparse;
  for (const Node& node : graph.nodes) {
    const std::optional<Value> input = node.inputs.empty() ? std::nullopt : viewed[node.inputs[0]];
    const bool may_be = input && (viewed[node.outputs[0]] || node.op == &prim::gather);
    const int64_t size = may_be && is_floating(graph.values[*input].dtype) ? graph.values[*input].size() : 0;
    is_sparse.push_back(size >= fewest_elements && elements_read[*input] <= size / least_ratio);
  }
  return is_sparse;
}

// Turns runs of a graph's nodes into calls.
class Outliner {
 public:
  explicit Outliner(const Graph& graph) : graph_(graph), uses_left_(count_uses(graph)) {
    for (const auto& [value, tensor] : graph.constants) constants_[value] = tensor;
  }

  // Appends a node that stands for `run` to `nodes`. A call needs an input, so constant work stays as it is.
  void outline(std::span<const Node> run, std::vector<Node>& nodes) {
    InlineVector<Value, 3> inputs;
    InlineVector<Value, 1> outputs;
    Graph body;
    std::unordered_map<Value, Value> renamed;
    const auto define = [&](Value value) { return renamed[value] = body.add_value(graph_.values[value]); };
    const auto use = [&](Value value) {
      --uses_left_[value];
      if (const auto known = renamed.find(value); known != renamed.end()) return known->second;
      if (const auto constant = constants_.find(value); constant != constants_.end()) {
        return body.constants.emplace_back(Constant{define(value), constant->second}).value;
      }
      inputs.push_back(value);
      return body.inputs.emplace_back(define(value));
    };
    for (Node node : run) {
      for (Value& input : node.inputs) input = use(input);
      for (Value& output : node.outputs) output = define(output);
      body.nodes.push_back(std::move(node));
    }
    if (inputs.empty()) {
      nodes.insert(nodes.end(), run.begin(), run.end());
      return;
    }
    for (const Node& node : run) {
      for (const Value output : node.outputs) {
        if (uses_left_[output] == 0) continue;
        outputs.push_back(output);
        body.outputs.push_back(renamed[output]);
      }
    }
    Node& call = nodes.emplace_back(call_of(std::move(body)));
    call.inputs = std::move(inputs);
    call.outputs = std::move(outputs);
  }

 private:
  const Graph& graph_;
  std::vector<size_t> uses_left_;
  std::unordered_map<Value, Tensor> constants_;
};

}  // namespace

Graph with_compiled_calls(Graph graph) {
  prune(graph);
  Outliner outliner(graph);
  std::vector<Node> nodes;
  const std::vector<bool> is_sparse = sparse_reads(graph);
  size_t first = 0;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!is_sparse[i] && !has_foreign_rules(graph.nodes[i])) continue;
    outliner.outline(std::span(graph.nodes).first(i).subspan(first), nodes);
    nodes.push_back(graph.nodes[i]);
    first = i + 1;
  }
  outliner.outline(std::span(graph.nodes).subspan(first), nodes);
  graph.nodes = std::move(nodes);
  prune(graph);
  return graph;
}

}  // namespace reel::graph
