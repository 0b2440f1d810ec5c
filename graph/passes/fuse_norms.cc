// A norm and the loops before and after it become one node, at the position of the last of them. So a node only ever
// moves to a later position.

#include <algorithm>
#include <memory>

#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// A backward norm reads its gradient twice. If the gradient's loop has more inputs than this, computing it twice moves
// more memory than storing it does.
constexpr size_t most_inputs_before = 2;

bool is_backward(const Node& node) {
  return node.op == &prim::batch_norm_backward || node.op == &prim::layer_norm_backward;
}

bool is_norm(const Node& node) {
  return node.op == &prim::batch_norm || node.op == &prim::layer_norm || is_backward(node);
}

class NormFuser {
 public:
  explicit NormFuser(Graph& graph)
      : graph_(graph),
        uses_(count_uses(graph)),
        producers_(graph.values.size()),
        first_readers_(graph.values.size()),
        replacements_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) {
      for (const Value output : node.outputs) producers_[output] = &node;
      for (const Value input : node.inputs)
        first_readers_[input] = first_readers_[input] ? first_readers_[input] : &node;
    }
  }

  void run() {
    for (const Node& node : graph_.nodes) {
      if (is_norm(node) && graph_.values[node.outputs[0]].size() > 0) fuse(node);
    }
    std::vector<Node> nodes;
    for (const Node& node : graph_.nodes) {
      std::ranges::move(replacement(node).value_or(std::vector{node}), std::back_inserter(nodes));
    }
    graph_.nodes = std::move(nodes);
    prune(graph_);
  }

 private:
  void fuse(const Node& norm) {
    const Shape shape = graph_.values[norm.outputs[0]].shape;
    Value result = norm.outputs[0];
    const Node *before = loop_before(norm, shape), *after = loop_after(norm, shape, result);
    if ((!before && !after) || !is_preferred(fused::norm, graph_.values[norm.outputs[0]])) return;

    const auto fused = std::make_shared<FusedNorm>();
    fused->norm = norm.op;
    fused->input_count = norm.inputs.size();
    Node whole{&fused::norm, Attrs(norm.attrs, fused), norm.inputs, norm.outputs};
    std::vector<Node> nodes, last;
    if (before) {
      fused->before = {loop_of(*before, shape), {0}};
      whole.inputs[0] = fitted(*before, before->inputs[0], shape, nodes);
      for (const Value input : std::span(before->inputs).subspan(1)) {
        fused->before->inputs.emplace_back(whole.inputs.size());
        whole.inputs.push_back(fitted(*before, input, shape, nodes));
      }
      replacement(*before).emplace();
    }
    if (after) {
      fused->after = {loop_of(*after, shape)};
      for (const Value input : after->inputs) {
        fused->after->inputs.push_back(input == result ? std::nullopt : std::optional(whole.inputs.size()));
        if (input != result) whole.inputs.push_back(fitted(*after, input, shape, nodes));
      }
      for (const Value output : after->outputs) {
        Value& written = output == after->outputs[0] ? whole.outputs[0] : whole.outputs.emplace_back();
        written = shape_of(output) == shape ? output : add_like(output, shape);
        if (written != output) last.push_back({&prim::reshape, shape_of(output), {written}, {output}});
      }
      replacement(norm).emplace();
    }
    nodes.push_back(std::move(whole));
    nodes.insert(nodes.end(), last.begin(), last.end());
    replacement(after ? *after : norm) = std::move(nodes);
  }

  // The loop that computes the gradient for a backward norm, if nothing else reads that gradient.
  const Node* loop_before(const Node& norm, const Shape& shape) {
    if (!is_backward(norm)) return nullptr;
    const auto sole_source = [&](Value value) { return uses_[value] == 1 ? producers_[value] : nullptr; };
    const Node* node = sole_source(norm.inputs[0]);
    while (node && node->op == &prim::reshape) node = sole_source(node->inputs[0]);
    const bool fits = node && node->outputs.size() == 1 && node->inputs.size() <= most_inputs_before;
    return fits && can_join(*node, shape) ? node : nullptr;
  }

  // The loop that is the only reader of `result`, perhaps through reshapes. `result` becomes the value that the loop
  // reads. Null if the norm's other outputs are needed before that loop has run.
  const Node* loop_after(const Node& norm, const Shape& shape, Value& result) {
    const auto sole_reader = [&] { return uses_[result] == 1 ? first_readers_[result] : nullptr; };
    const Node* node = sole_reader();
    for (; node && node->op == &prim::reshape; node = sole_reader()) result = node->outputs[0];
    if (!node || !can_join(*node, shape) || shape_of(result) != shape_of(node->outputs[0])) return nullptr;
    const auto is_read_sooner = [&](Value value) { return first_readers_[value] && first_readers_[value] <= node; };
    return std::ranges::any_of(std::span(norm.outputs).subspan(1), is_read_sooner) ? nullptr : node;
  }

  // Whether the node is a loop with no sums, which no other norm has taken, and which can run over `shape`.
  bool can_join(const Node& node, const Shape& shape) {
    if (replacement(node)) return false;
    if (node.op == &fused::loop) {
      const auto& instructions = node.attrs.object<FusedLoop>().instructions;
      if (std::ranges::count(instructions, &prim::sum, &FusedLoop::Instruction::op) > 0) return false;
    } else if (node.op == &prim::sum || !is_fusable(graph_, node)) {
      return false;
    }
    const Shape& own = shape_of(node.outputs[0]);
    return own == shape || std::ranges::all_of(node.inputs, [&](Value input) {
             return shape_of(input) == own || graph_.values[input].size() == 1;
           });
  }

  FusedLoop loop_of(const Node& node, const Shape& shape) const {
    FusedLoop loop = node.op == &fused::loop
                         ? node.attrs.object<FusedLoop>()
                         : FusedLoop::of(*node.op, node.inputs.size(), graph_.values[node.outputs[0]]);
    loop.shape = shape;
    for (FusedLoop::Instruction& instruction : loop.instructions) instruction.result = like(instruction.result, shape);
    return loop;
  }

  // Returns a loop's input in a shape that broadcasts to `shape`. If that needs a reshape, it is appended to `nodes`.
  Value fitted(const Node& loop, Value input, const Shape& shape, std::vector<Node>& nodes) {
    if (shape_of(loop.outputs[0]) == shape || shape_of(input).empty()) return input;
    const Shape wanted = graph_.values[input].size() == 1 ? Shape{} : shape;
    return nodes.emplace_back(Node{&prim::reshape, wanted, {input}, {add_like(input, wanted)}}).outputs[0];
  }

  static TensorSpec like(const TensorSpec& spec, const Shape& shape) {
    return TensorSpec::row_major("fuse_norms", shape, spec.dtype, spec.device);
  }
  Value add_like(Value value, const Shape& shape) { return graph_.add_value(like(graph_.values[value], shape)); }
  const Shape& shape_of(Value value) const { return graph_.values[value].shape; }
  std::optional<std::vector<Node>>& replacement(const Node& node) { return replacements_[&node - graph_.nodes.data()]; }

  Graph& graph_;
  std::vector<size_t> uses_;
  std::vector<const Node*> producers_, first_readers_;
  std::vector<std::optional<std::vector<Node>>> replacements_;  // Set for each node that is replaced.
};

}  // namespace

void fuse_norms(Graph& graph) {
  if (std::ranges::any_of(graph.nodes, is_norm)) NormFuser(graph).run();
}

}  // namespace reel::graph
