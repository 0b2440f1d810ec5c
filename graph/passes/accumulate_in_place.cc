// Turns `total + scatter_add(zeros, ...)` into `scatter_add(total, ...)`, which can run in place. In a loop that adds
// up the gradient of `x[i]`, an iteration then takes no longer for a larger `x`.
//
// A *chain* is a start value, followed by nodes that each add a few terms to the last result and are its only reader:
// small scatter_adds, reshapes, and loops and branches whose bodies are such chains. If a chain starts from zeros, then
// adding a total to its end is the same as starting it from that total.

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "reel/autograd/patches.h"
#include "reel/core/interceptor.h"
#include "reel/graph/control_nodes.h"
#include "reel/graph/passes/passes.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/view.h"

namespace reel::graph {
namespace {

bool is_worth_following(const TensorSpec& spec) { return spec.size() > few_elements && spec.dtype != DType::boolean; }

constexpr size_t no_node = SIZE_MAX;

struct Chain {
  // How the chain could start from a total instead.
  enum class Opening : uint8_t {
    none,
    zeros,   // `start` is a constant of zeros, which `node` reads as its input `position`.
    slice,   // `node` is a slice_backward, which could be a scatter_add.
    branch,  // `start` is the output `position` of the cond `node`. In a branch, it ends a chain with an opening.
  };

  Value start = 0;
  Opening opening = Opening::none;
  size_t node = no_node;  // The position of the chain's first node.
  size_t position = 0;
  bool has_terms = false;
};

// For each value of a graph, the chain that it ends. That may be the value alone.
class Chains {
 public:
  // Knows the graph's inputs and constants. `follow` adds the nodes.
  explicit Chains(const Graph& graph) : graph_(graph), uses_(count_uses(graph)), chains_(graph.values.size()) {
    for (Value value = 0; value < chains_.size(); ++value) chains_[value].start = value;
    for (const auto& [value, tensor] : graph.constants) {
      if (is_worth_following(tensor.spec()) && repeated_number(tensor) == 0) {
        chains_[value].opening = Chain::Opening::zeros;
      }
    }
  }

  static Chains of_whole(const Graph& graph) {
    Chains chains(graph);
    for (size_t i = 0; i < graph.nodes.size(); ++i) chains.follow(i);
    return chains;
  }

  bool is_zeros(Value value) const {
    return chains_[value].opening == Chain::Opening::zeros && chains_[value].node == no_node;
  }

  // The chain that one more reader of `value` would continue. There is none if the value has other readers.
  std::optional<Chain> continued(Value value) const {
    return uses_[value] == 1 || is_zeros(value) ? std::optional(chains_[value]) : std::nullopt;
  }

  void follow(size_t position) {
    const Node& node = graph_.nodes[position];
    if (std::ranges::none_of(node.outputs, [&](Value v) { return is_worth_following(graph_.values[v]); })) return;
    const auto is_small = [&](Value part) {
      return is_small_part(graph_.values[part].size(), graph_.values[node.outputs[0]].size());
    };
    if (node.op == &prim::reshape || (node.op == &prim::scatter_add && is_small(node.inputs[2]))) {
      link(node.outputs[0], node.inputs[0], position, 0);
    } else if (node.op == &prim::slice_backward && is_small(node.inputs[0])) {
      chains_[node.outputs[0]] = {node.outputs[0], Chain::Opening::slice, position, 0, true};
    } else if (node.op == &cond_op) {
      follow_cond(position);
    } else if (is_loop(node)) {
      follow_loop(position);
    }
  }

  // Records that `end` continues the chain of `previous`, whose only reader is the input `operand` of `node`.
  void link(Value end, Value previous, size_t node, size_t operand) {
    std::optional<Chain> chain = continued(previous);
    if (!chain) return;
    // If many terms went one by one to a large f16 or bf16 total, each would be rounded away.
    const bool adds = graph_.nodes[node].op != &prim::reshape;
    if (is_half(graph_.values[end].dtype) && adds && (chain->has_terms || is_loop(graph_.nodes[node]))) return;
    chain->has_terms = chain->has_terms || adds;
    if (chain->node == no_node) chain->node = node, chain->position = operand;
    chains_[end] = *chain;
  }

 private:
  // The input from which a chain leads to the output.
  std::optional<size_t> input_behind(size_t output) const {
    const std::optional<Chain> chain = continued(graph_.outputs[output]);
    const auto input = chain ? std::ranges::find(graph_.inputs, chain->start) : graph_.inputs.end();
    return input == graph_.inputs.end() ? std::nullopt : std::optional<size_t>(input - graph_.inputs.begin());
  }

  bool has_opening(size_t output) const {
    return continued(graph_.outputs[output]).value_or(Chain()).opening != Chain::Opening::none;
  }

  void follow_cond(size_t position) {
    const Node& cond = graph_.nodes[position];
    const Chains if_true = of_whole(subgraphs_of(cond.attrs)[0]), if_false = of_whole(subgraphs_of(cond.attrs)[1]);
    for (size_t i = 0; i < cond.outputs.size(); ++i) {
      const std::optional<size_t> operand = if_true.input_behind(i);
      if (operand && operand == if_false.input_behind(i)) {
        link(cond.outputs[i], cond.inputs[*operand + 1], position, *operand + 1);
      } else if (if_true.has_opening(i) || if_false.has_opening(i)) {
        chains_[cond.outputs[i]] = {cond.outputs[i], Chain::Opening::branch, position, i, true};
      }
    }
  }

  void follow_loop(size_t position) {
    const Node& loop = graph_.nodes[position];
    const LoopLists n(loop);
    const Chains body = of_whole(subgraphs_of(loop.attrs).back());
    for (size_t i = 0; i < n.carries; ++i) {
      if (loop.op == &scan_op && uses_[loop.outputs[n.first_history() + i]] > 0) continue;
      if (body.input_behind(n.ys + i) != n.xs + i) continue;
      link(loop.outputs[n.ys + i], loop.inputs[n.xs + i], position, n.xs + i);
    }
  }

  const Graph& graph_;
  std::vector<size_t> uses_;
  std::vector<Chain> chains_;
};

// The nodes keep their positions in the graph until the end. `order_` lists those that have been visited, in an order
// in which they can run.
class Accumulation {
 public:
  explicit Accumulation(Graph& graph) : graph_(graph), chains_(graph), budget_(256 * std::ssize(graph.nodes)) {}

  void run() {
    for (size_t i = 0, count = graph_.nodes.size(); i < count; ++i) {
      if (graph_.nodes[i].op == &prim::add && absorb(Node(graph_.nodes[i]))) continue;
      order_.push_back(i);
      chains_.follow(i);
    }
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (const size_t i : order_) graph_.nodes.push_back(std::move(nodes[i]));
    prune(graph_);
  }

 private:
  // If one side of the add ends a chain with an opening, starts that chain from the other side.
  bool absorb(const Node& add) {
    const Value sum = add.outputs[0];
    const auto is_whole = [&](Value side) { return graph_.values[side].shape == graph_.values[sum].shape; };
    if (!is_worth_following(graph_.values[sum]) || !std::ranges::all_of(add.inputs, is_whole)) return false;
    const auto chain_of = [&](size_t side) { return chains_.continued(add.inputs[side]).value_or(Chain()); };
    const size_t later = chain_of(0).node > chain_of(1).node ? 0 : 1;  // It has fewer nodes to wait for the total.
    for (const size_t side : {later, 1 - later}) {
      const Chain chain = chain_of(side);
      const Value end = add.inputs[side], total = add.inputs[1 - side];
      if (chain.opening == Chain::Opening::none || chain.node == no_node) continue;
      const std::optional<std::vector<size_t>> waiting = withdraw_dependents(chain.node, total);
      if (!waiting) continue;
      restart(chain, total, sum);
      for (const size_t i : *waiting) {
        std::ranges::replace(graph_.nodes[i].outputs, end, sum);
        order_.push_back(i);
      }
      return true;
    }
    return false;
  }

  // Takes a node and all that depend on it out of the order, and returns them. Does nothing if `total` is among their
  // results.
  std::optional<std::vector<size_t>> withdraw_dependents(size_t node, Value total) {
    if (budget_ < 0) return std::nullopt;
    const auto first = std::ranges::find(order_.rbegin(), order_.rend(), node).base() - 1;
    budget_ -= order_.end() - first;
    std::unordered_set<Value> results;
    std::vector<size_t> dependents, others;
    for (const size_t i : std::span(first, order_.end())) {
      const Node& next = graph_.nodes[i];
      const bool depends = i == node || std::ranges::any_of(next.inputs, [&](Value v) { return results.contains(v); });
      (depends ? dependents : others).push_back(i);
      if (depends) results.insert(next.outputs.begin(), next.outputs.end());
    }
    if (results.contains(total)) return std::nullopt;
    order_.erase(std::ranges::copy(others, first).out, order_.end());
    return dependents;
  }

  // Gives the total to the chain's first node, after which the chain ends in `sum`.
  void restart(const Chain& chain, Value total, Value sum) {
    const TensorSpec spec = graph_.values[chain.start];
    const size_t reshape = graph_.nodes.size();
    const bool is_reshaped = spec.shape != graph_.values[total].shape;
    const Value start = is_reshaped ? graph_.add_value(spec) : total;
    if (is_reshaped) {
      graph_.nodes.push_back({&prim::reshape, spec.shape, {total}, {start}});
      order_.push_back(reshape);
    }
    Node& first = graph_.nodes[chain.node];
    size_t operand = 0;
    if (chain.opening == Chain::Opening::zeros) {
      first.inputs[operand = chain.position] = start;
    } else if (chain.opening == Chain::Opening::slice) {
      scatter_slice(first, start);
    } else {
      operand = first.inputs.size();
      first.inputs.push_back(start);
      edit_bodies(first, [&](Graph& branch) { add_new_input(branch, chain.position); });
    }
    chains_.link(sum, total, is_reshaped ? reshape : chain.node, is_reshaped ? 0 : operand);
  }

  void scatter_slice(Node& node, Value total) {
    const Interceptor::Bypass bypass;
    const auto [axis, extent, start, count, step] = node.attrs.as<SliceAttrs>();
    const TensorSpec terms = graph_.values[node.inputs[0]];
    const Tensor rows = arange(start, start + count * step, step, DType::i64, terms.device);
    const Shape column = with_size(Shape(terms.shape.size(), 1), axis, count);
    const Tensor indices = broadcast_to(reshape(rows, column), terms.shape);
    graph_.constants.push_back({graph_.add_value(indices.spec()), indices});
    node.op = &prim::scatter_add;
    node.attrs = GatherAttrs{axis};
    node.inputs = {total, graph_.constants.back().value, node.inputs[0]};
  }

  // Gives the branch one more input, and adds that to an output.
  static void add_new_input(Graph& branch, size_t output) {
    const Value terms = branch.outputs[output];
    const bool adds_nothing = Chains(branch).is_zeros(terms);
    const TensorSpec spec = branch.values[terms];
    const Value total = branch.inputs.emplace_back(branch.add_value(spec));
    branch.outputs[output] = adds_nothing ? total : branch.add_value(spec);
    if (!adds_nothing) branch.nodes.push_back({&prim::add, {}, {total, terms}, {branch.outputs[output]}});
    accumulate_in_place(branch);
  }

  Graph& graph_;
  Chains chains_;
  std::vector<size_t> order_;
  int64_t budget_;  // How many more nodes may be searched for dependents. It keeps the pass linear.
};

}  // namespace

void accumulate_in_place(Graph& graph) {
  const auto may_open = [](const Node& node) {
    return node.op == &prim::scatter_add || node.op == &prim::slice_backward || is_control_flow(*node.op);
  };
  if (std::ranges::any_of(graph.nodes, may_open)) Accumulation(graph).run();
}

}  // namespace reel::graph
