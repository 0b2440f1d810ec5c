// Four nodes become two:
//
//   y, mean, variance = batch_norm(x, weight, bias)
//   pooled = max_pool2d(y)
//   routed = max_pool2d_backward(grad, y, pooled)
//   gradients = batch_norm_backward(routed, x, weight, mean, variance)

#include <algorithm>
#include <vector>

#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/pooled_norm.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

bool lie_side_by_side(const Window& window) {
  return window.kernel.height == window.stride.height && window.kernel.width == window.stride.width &&
         window.padding.height == 0 && window.padding.width == 0;
}

class NormPooler {
 public:
  explicit NormPooler(Graph& graph) : graph_(graph), uses_(count_uses(graph)), producers_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      for (const Value output : node.outputs) producers_[output] = &node;
    }
  }

  void fuse(Node& backward) {
    const Node* route = source(backward.inputs[0], prim::max_pool2d_backward);
    if (!route || uses_[route->outputs[0]] != 1) return;
    const Value y = route->inputs[1];
    Node *norm = source(y, prim::batch_norm), *pool = source(route->inputs[2], prim::max_pool2d);
    if (!norm || !pool || uses_[y] != 2 || pool->inputs[0] != y || pool->attrs != route->attrs) return;
    const Value x = norm->inputs[0], weight = norm->inputs[1], mean = norm->outputs[1], variance = norm->outputs[2];
    if (backward.inputs != InlineVector<Value, 3>{route->outputs[0], x, weight, mean, variance}) return;

    const Window window = pool->attrs.as<PoolAttrs>().window;
    const TensorSpec pooled = graph_.values[pool->outputs[0]];
    if (backward.attrs != norm->attrs || !lie_side_by_side(window) || pooled.size() == 0) return;
    if (window.kernel.height * window.kernel.width > PooledNormAttrs::largest_window) return;
    if (!is_preferred(fused::pooled_norm, pooled)) return;

    const Attrs attrs = PooledNormAttrs{window, norm->attrs.as<NormAttrs>().eps};
    const auto add = [&](const Shape& shape, DType dtype) {
      return graph_.add_value(TensorSpec::row_major("pool_norms", shape, dtype, pooled.device));
    };
    const Value winners = add(pooled.shape, pooled.dtype), choices = add(pooled.shape, DType::u8);
    const Value exact = add({2, pooled.shape[1]}, DType::f64);
    *norm = {&fused::pooled_norm, attrs, norm->inputs, {pool->outputs[0], mean, variance, winners, choices, exact}};
    *pool = {&prim::stop_gradient};  // A node with no outputs is dead.
    backward = {&fused::pooled_norm_backward,
                attrs,
                {route->inputs[0], x, weight, mean, winners, choices, exact},
                backward.outputs};
  }

 private:
  Node* source(Value value, const Op& op) const {
    return producers_[value] && producers_[value]->op == &op ? producers_[value] : nullptr;
  }

  Graph& graph_;
  std::vector<size_t> uses_;
  std::vector<Node*> producers_;
};

}  // namespace

void pool_norms(Graph& graph) {
  if (std::ranges::count(graph.nodes, &prim::batch_norm_backward, &Node::op) == 0) return;
  NormPooler pooler(graph);
  for (Node& node : graph.nodes) {
    if (node.op == &prim::batch_norm_backward) pooler.fuse(node);
  }
  prune(graph);
}

}  // namespace reel::graph
