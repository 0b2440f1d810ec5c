// Activations are not made post-ops of oneDNN, whose versions of them turn NaN into a number. They go into fused loops,
// which run in place.

#include <algorithm>
#include <deque>
#include <optional>

#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// The CPU computes f16 and bf16 in f32, where the conversions would cost more than the addition.
bool has_library(const TensorSpec& spec) {
  return spec.device == Device::cpu() ? spec.dtype == DType::f32 : is_floating(spec.dtype);
}

// Changes nodes where they stand, and leaves those that it makes useless to `prune`.
class Matcher {
 public:
  explicit Matcher(Graph& graph)
      : graph_(graph), uses_(count_uses(graph)), producers_(graph.values.size()), readers_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      for (const Value output : node.outputs) producers_[output] = &node;
      for (const Value input : node.inputs) readers_[input].push_back(&node);
    }
  }

  // matmul(a, b) + c and conv2d(x, w) + c, where the library adds c as it writes the result.
  void absorb_addend(Node& add) const {
    const TensorSpec& sum = graph_.values[add.outputs[0]];
    for (size_t side = 0; side < 2; ++side) {
      const Value product = add.inputs[side], addend = add.inputs[1 - side];
      const Node* producer = producers_[product];
      if (!producer || uses_[product] != 1 || !has_library(sum) || graph_.values[product].shape != sum.shape) {
        continue;
      }
      const Shape& added = graph_.values[addend].shape;
      const bool matmul = producer->op == &prim::matmul && (added == sum.shape || added == Shape{sum.shape[-1]});
      if (!matmul && !(producer->op == &prim::conv2d && added == sum.shape)) continue;
      add = {matmul ? &fused::matmul_add : &fused::conv2d_add, producer->attrs, producer->inputs, add.outputs};
      add.inputs.push_back(addend);
      return;
    }
  }

  // The gradient of a convolution's bias comes with that of its weight, from the same pass over the output's gradient.
  // oneDNN is slower with it than a sum is by itself.
  void absorb_bias_gradient(Node& weight_gradient) {
    if (graph_.values[weight_gradient.outputs[0]].device == Device::cpu()) return;
    const Attrs over_channels = ReduceAttrs{{0b1101}, false};
    Node* sum = reader(weight_gradient.inputs[0], prim::sum);
    if (!sum || sum < &weight_gradient || sum->attrs != over_channels) return;
    weight_gradient.op = &fused::conv2d_backward_parameters;
    weight_gradient.outputs.push_back(sum->outputs[0]);
    *sum = {&prim::stop_gradient};  // With no outputs, it is dead.
  }

  // The gradients of slices that cover a tensor, each padded with zeros, add up to their concatenation.
  void join_slices(Node& add) const {
    const Value total = add.outputs[0];
    if (uses_[total] == 1 && reader(total, prim::add)) return;  // It is only a part of the sum.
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

  // A concatenation of concatenations along the same axis copies their parts itself.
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

  // max_pool(relu(x)) is relu(max_pool(x)), where relu has fewer elements. So it is for the gradient too: a window
  // whose maximum moves is one that relu gives no gradient.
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

}  // namespace

// Each kind of pattern gets a matcher of its own, since a change leaves the matcher's tables behind.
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
  hoist_transposes(graph);
  for_each(prim::adamw_update, &Matcher::absorb_widening);
}

}  // namespace reel::graph
