// Layouts flow forwards, so a kernel cannot know that its result will be transposed. These are the two places where a
// backward pass would pay for that with a copy, or with reads across the rows.

#include <algorithm>

#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

class Hoister {
 public:
  explicit Hoister(Graph& graph)
      : graph_(graph),
        uses_(count_uses(graph)),
        nodes_(std::exchange(graph.nodes, {})),
        producers_(graph.values.size()),
        reshaped_(graph.values.size()) {}

  void run() {
    for (const Node& node : nodes_) {
      if (node.op == &prim::reshape) reshaped_[node.inputs[0]] = true;
      if (node.outputs.size() == 1 && uses_[node.outputs[0]] == 1) producers_[node.outputs[0]] = &node;
    }
    for (const Node& node : nodes_) {
      const bool replaced = node.op == &prim::transpose && (above_concat(node) || above_product(node));
      if (!replaced) graph_.nodes.push_back(node);
    }
    prune(graph_);
  }

 private:
  // The gradients of the parts of a packed tensor, such as queries, keys and values, go straight to their places.
  bool above_concat(const Node& transpose) {
    const Node* concat = source(transpose, prim::concat);
    if (!concat || !reshaped_[transpose.outputs[0]]) return false;
    const Shape axes = transpose.attrs.integers();
    const int64_t axis = std::ranges::find(axes, concat->attrs.as<AxisAttrs>().axis) - axes.begin();
    Node joined{&prim::concat, AxisAttrs{axis}, {}, transpose.outputs};
    for (const Value part : concat->inputs) joined.inputs.push_back(transposed(part, axes));
    graph_.nodes.push_back(std::move(joined));
    return true;
  }

  // The gradient of a weight that was transposed, and then converted, comes to lie as the weight does.
  bool above_product(const Node& transpose) {
    const Shape axes{1, 0};
    const Node* conversion = source(transpose, prim::astype);
    const Node* product = conversion ? source(*conversion, prim::matmul) : nullptr;
    if (!product || transpose.attrs.integers() != axes) return false;
    const Value left = transposed(product->inputs[1], axes), right = transposed(product->inputs[0], axes);
    const Value result = add_transposed_value(product->outputs[0], axes);
    graph_.nodes.push_back({&prim::matmul, product->attrs, {left, right}, {result}});
    graph_.nodes.push_back({&prim::astype, conversion->attrs, {result}, transpose.outputs});
    return true;
  }

  // The node of `op` that computes the first input for this node alone.
  const Node* source(const Node& node, const Op& op) const {
    const Node* producer = producers_[node.inputs[0]];
    return producer && producer->op == &op ? producer : nullptr;
  }

  Value transposed(Value value, const Shape& axes) {
    const Value result = add_transposed_value(value, axes);
    graph_.nodes.push_back({&prim::transpose, axes, {value}, {result}});
    return result;
  }

  Value add_transposed_value(Value value, const Shape& axes) {
    TensorSpec spec = graph_.values[value];
    for (int64_t i = 0; i < axes.ndim(); ++i) spec.shape[i] = graph_.values[value].shape[axes[i]];
    return graph_.add_value(spec);
  }

  Graph& graph_;
  std::vector<size_t> uses_;
  std::vector<Node> nodes_;
  std::vector<const Node*> producers_;  // Of the values that are used once.
  std::vector<bool> reshaped_;
};

}  // namespace

void hoist_transposes(Graph& graph) {
  if (std::ranges::count(graph.nodes, &prim::transpose, &Node::op) > 0) Hoister(graph).run();
}

}  // namespace reel::graph
