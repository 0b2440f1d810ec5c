// Rewrites of small groups of nodes. Activations are not made oneDNN post-ops, because oneDNN's activations turn NaN
// into a number. They go into fused loops instead, which run in place.

#include <algorithm>
#include <deque>
#include <optional>

#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// Rewrites nodes in place, and leaves the nodes that become dead to `prune`.
class Matcher {
 public:
  explicit Matcher(Graph& graph)
      : graph_(graph), uses_(count_uses(graph)), producers_(graph.values.size()), readers_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      for (const Value output : node.outputs) producers_[output] = &node;
      for (const Value input : node.inputs) readers_[input].push_back(&node);
    }
  }

  // Fuses matmul(a, b) + c and conv2d(x, w) + c, so that the kernel adds c as it writes the result.
  void absorb_addend(Node& add) const {
    const TensorSpec& sum = graph_.values[add.outputs[0]];
    for (size_t side = 0; side < 2; ++side) {
      const Value product = add.inputs[side], addend = add.inputs[1 - side];
      const Node* producer = producers_[product];
      if (!producer || uses_[product] != 1 || graph_.values[product].shape != sum.shape) continue;
      const Shape& added = graph_.values[addend].shape;
      const bool matmul = producer->op == &prim::matmul && (added == sum.shape || added == Shape{sum.shape[-1]});
      if (!matmul && !(producer->op == &prim::conv2d && added == sum.shape)) continue;
      const Op& fused_op = matmul ? fused::matmul_add : fused::conv2d_add;
      if (!is_preferred(fused_op, sum)) continue;
      add = {&fused_op, producer->attrs, producer->inputs, add.outputs};
      add.inputs.push_back(addend);
      return;
    }
  }

  // Computes the gradients of a convolution's weight and bias in one pass over the output's gradient.
  void absorb_bias_gradient(Node& weight_gradient) {
    const Attrs over_channels = ReduceAttrs{{0b1101}, false};
    Node* sum = reader(weight_gradient.inputs[0], prim::sum);
    if (!sum || sum < &weight_gradient || sum->attrs != over_channels) return;
    if (!is_preferred(fused::conv2d_backward_parameters, graph_.values[weight_gradient.outputs[0]])) return;
    weight_gradient.op = &fused::conv2d_backward_parameters;
    weight_gradient.outputs.push_back(sum->outputs[0]);
    *sum = {&prim::stop_gradient};  // A node with no outputs is dead.
  }

  // The gradients of slices that cover a tensor, each padded with zeros, add up to their concatenation.
  void join_slices(Node& add) const {
    const Value total = add.outputs[0];
    if (uses_[total] == 1 && reader(total, prim::add)) return;  // This add is only a part of a longer sum.
    std::vector<const Node*> slices;
    for (std::vector<Value> terms(add.inputs.begin(), add.inputs.end()); !terms.empty();) {
      const Node* term = producers_[terms.back()];
      if (!term || uses_[terms.back()] != 1 || graph_.values[terms.back()].shape != graph_.values[total].shape) return;
      terms.pop_back();
      if (term->op == &prim::add) {
        terms.insert(terms.end(), term->inputs.begin(), term->inputs.end());
      } else if (term->op == &prim::slice_backward) {
        slices.push_back(term);
      } else {
        return;
      }
    }
    std::ranges::sort(slices, {}, [](const Node* slice) { return slice->attrs.as<SliceAttrs>().start; });
    const auto first = slices[0]->attrs.as<SliceAttrs>();
    Node joined{&prim::concat, AxisAttrs{first.axis}, {}, add.outputs};
    int64_t end = 0;
    for (const Node* slice : slices) {
      const auto [axis, extent, start, count, step] = slice->attrs.as<SliceAttrs>();
      if (axis != first.axis || step != 1 || start != std::exchange(end, start + count)) return;
      joined.inputs.push_back(slice->inputs[0]);
    }
    if (end == first.extent) add = std::move(joined);
  }

  // Merges nested concatenations along the same axis, so that each part is copied once.
  void flatten_concat(Node& concat) const {
    const auto is_inner = [&](Value value) {
      const Node* producer = producers_[value];
      return uses_[value] == 1 && producer && producer->op == &prim::concat && producer->attrs == concat.attrs;
    };
    const Node* outer = reader(concat.outputs[0], prim::concat);
    if (outer && outer->attrs == concat.attrs && uses_[concat.outputs[0]] == 1) return;
    std::deque<Value> waiting(concat.inputs.begin(), concat.inputs.end());
    for (concat.inputs = {}; !waiting.empty();) {
      const Value part = waiting.front();
      waiting.pop_front();
      if (is_inner(part)) {
        waiting.insert(waiting.begin(), producers_[part]->inputs.begin(), producers_[part]->inputs.end());
      } else {
        concat.inputs.push_back(part);
      }
    }
  }

  // AdamW widens an f16 or bf16 gradient as it reads it.
  void absorb_widening(Node& update) const {
    Value& gradient = update.inputs[3];
    const Node* conversion = producers_[gradient];
    if (!conversion || conversion->op != &prim::astype || graph_.values[gradient].dtype != DType::f32) return;
    if (uses_[gradient] == 1 && is_half(graph_.values[conversion->inputs[0]].dtype)) gradient = conversion->inputs[0];
  }

  // max_pool(relu(x)) becomes relu(max_pool(x)), where relu has fewer elements. The gradient is the same too: the
  // maximum moves only in a window where relu gives no gradient.
  void pool_before_relu(Node& relu) {
    const Value x = relu.inputs[0], y = relu.outputs[0];
    Node* pool = reader(y, prim::max_pool2d);
    Node* pool_backward = reader(y, prim::max_pool2d_backward);
    Node* relu_backward = reader(y, prim::relu_backward);
    if (!pool || uses_[y] != (pool_backward ? 3 : 1)) return;
    const Value pooled = pool->outputs[0];
    if (pool_backward) {
      const Value routed = pool_backward->outputs[0];
      const bool chained =
          relu_backward && relu_backward->inputs == InlineVector<Value, 3>{routed, y} && uses_[routed] == 1;
      if (!chained || pool_backward->inputs[1] != y || pool_backward->inputs[2] != pooled ||
          pool_backward->attrs != pool->attrs)
        return;
      graph_.values[routed] = graph_.values[pooled];
      *relu_backward = {&prim::max_pool2d_backward, pool->attrs, {routed, x, y}, relu_backward->outputs};
      *pool_backward = {&prim::relu_backward, {}, {pool_backward->inputs[0], pooled}, {routed}};
    }
    graph_.values[y] = graph_.values[pooled];
    relu = {&prim::max_pool2d, pool->attrs, {x}, {y}};
    *pool = {&prim::relu, {}, {y}, {pooled}};
  }

 private:
  // A node of `op` that reads `value`. Only a value's first few readers are looked at, to keep the time linear.
  Node* reader(Value value, const Op& op) const {
    for (Node* node : std::span(readers_[value]).first(std::min<size_t>(readers_[value].size(), 8))) {
      if (node->op == &op && std::ranges::count(node->inputs, value) > 0) return node;
    }
    return nullptr;
  }

  Graph& graph_;
  std::vector<size_t> uses_;
  std::vector<const Node*> producers_;
  std::vector<InlineVector<Node*, 3>> readers_;
};

// Transposes the operands of a concatenation or a product instead of its result. Layouts flow forwards, so a kernel
// cannot know that its result will be transposed. In these two places, a backward pass would pay for that with a copy
// or with strided reads.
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
  // transpose(concat(parts)) becomes concat(transposed parts). So the gradients of the parts of a packed tensor, such
  // as queries, keys and values, are copied straight to their places.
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

  // transpose(astype(matmul(a, b))) becomes astype(matmul(b^T, a^T)). So the gradient of a weight that was transposed
  // and then converted gets the weight's own layout.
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

  // The producer of the node's first input, if it is an `op` and nothing else reads its result.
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
  std::vector<const Node*> producers_;  // Set only for values that are used once.
  std::vector<bool> reshaped_;
};

}  // namespace

// Each kind of pattern gets a new matcher, since a rewrite leaves the matcher's tables out of date.
void match_patterns(Graph& graph) {
  const auto for_each = [&](const Op& op, auto match) {
    if (std::ranges::count(graph.nodes, &op, &Node::op) == 0) return;
    Matcher matcher(graph);
    for (Node& node : graph.nodes) {
      if (node.op == &op) (matcher.*match)(node);
    }
  };
  for_each(prim::relu, &Matcher::pool_before_relu);
  for_each(prim::conv2d_backward_weight, &Matcher::absorb_bias_gradient);
  for_each(prim::add, &Matcher::join_slices);
  for_each(prim::add, &Matcher::absorb_addend);
  prune(graph);  // So that what is dead does not count as a use.
  for_each(prim::concat, &Matcher::flatten_concat);
  prune(graph);
  if (std::ranges::count(graph.nodes, &prim::transpose, &Node::op) > 0) Hoister(graph).run();
  for_each(prim::adamw_update, &Matcher::absorb_widening);
}

}  // namespace reel::graph
