// A node can update a tensor in place only if it is the last to read the tensor. So where a program reads a little of
// the old value after the update, as a swap of two elements does, this pass moves the reading ahead of the update.

#include <algorithm>
#include <numeric>
#include <set>

#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

using Updates = std::vector<std::optional<size_t>>;

// Copying a smaller tensor costs no more than the kernels that would avoid the copy.
constexpr size_t least_bytes = 256;

// The most nodes that move for one update. It keeps the pass linear.
constexpr size_t most_moved = 256;

// For each output of the graph, the input that it is, or is an updated version of.
Updates origins_of_outputs(const Graph& graph) {
  Updates origins(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) origins[graph.inputs[i]] = i;
  for (const Node& node : graph.nodes) {
    const Updates updated = node.op == &prim::reshape ? Updates{0} : updated_inputs(node);
    for (size_t i = 0; i < updated.size(); ++i) {
      if (const std::optional<size_t> input = updated[i]) origins[node.outputs[i]] = origins[node.inputs[*input]];
    }
  }
  Updates outputs;
  for (const Value output : graph.outputs) outputs.push_back(origins[output]);
  return outputs;
}

// Each operand goes to the first result that it is the origin of, in either branch.
Updates updated_operands(const std::vector<Graph>& branches) {
  Updates updated(branches[0].outputs.size());
  std::vector<bool> taken(branches[0].inputs.size());
  for (const Graph& branch : branches) {
    const Updates origins = origins_of_outputs(branch);
    for (size_t i = 0; i < updated.size(); ++i) {
      const std::optional<size_t> operand = origins[i];
      if (updated[i] || !operand || taken[*operand]) continue;
      taken[*operand] = true;
      updated[i] = *operand + 1;
    }
  }
  return updated;
}

class Ordering {
 public:
  explicit Ordering(Graph& graph)
      : graph_(graph), memories_(graph.values.size()), owners_(graph.values.size()), makers_(graph.values.size()) {
    std::iota(owners_.begin(), owners_.end(), 0);
    for (size_t i = 0; i < graph.nodes.size(); ++i) note(i);
    for (const Value output : graph.outputs) memories_[owners_[output]].is_output = true;
  }

  void run() {
    done_.resize(graph_.nodes.size());
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (done_[i]) continue;
      for (const std::optional<size_t>& input : updated_inputs(graph_.nodes[i])) {
        if (input) clear_way(i, owners_[graph_.nodes[i].inputs[*input]]);
      }
      emit(i);
    }
    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (const size_t i : order_) {
      Node& node = graph_.nodes.emplace_back(std::move(nodes[i]));
      if (node.outputs.empty() || !memories_[node.outputs[0]].is_copied) continue;
      const Value view = graph_.add_value(TensorSpec(graph_.values[node.outputs[0]]));
      const Value copy = std::exchange(node.outputs[0], view);
      graph_.nodes.push_back({&prim::contiguous, {}, {view}, {copy}});
    }
  }

 private:
  // A value that is not a view, or a piece: a view of a small part of such a value, which is cheap to copy.
  struct Memory {
    std::vector<size_t> readers;  // Once for each input, through any views but pieces.
    std::vector<Value> pieces;
    size_t last_updater = 0;
    bool is_piece = false;
    bool is_output = false;
    bool is_copied = false;
  };

  size_t bytes_of(Value value) const { return graph_.values[value].bytes(); }

  void note(size_t position) {
    const Node& node = graph_.nodes[position];
    for (const Value output : node.outputs) makers_[output] = position;
    if (node.op->view) {
      const Value owner = owners_[node.inputs[0]], view = node.outputs[0];
      if (memories_[owner].is_piece || 4 * bytes_of(view) > bytes_of(owner)) {
        owners_[view] = owner;
      } else {
        memories_[memories_[owner].pieces.emplace_back(view)].is_piece = true;
      }
      return;
    }
    for (const Value input : node.inputs) memories_[owners_[input]].readers.push_back(position);
    for (const std::optional<size_t>& input : updated_inputs(node)) {
      if (input) memories_[owners_[node.inputs[*input]]].last_updater = position;
    }
  }

  void emit(size_t position) {
    done_[position] = true;
    order_.push_back(position);
  }

  // Runs the other readers of `target` now, and copies the pieces that are still needed. Does nothing if one of those
  // readers needs the update's result, or if all this would make more bytes than half of a copy.
  void clear_way(size_t updater, Value target) {
    const Memory& memory = memories_[target];
    if (bytes_of(target) < least_bytes || memory.is_piece || memory.is_output || memory.last_updater != updater ||
        std::ranges::count(memory.readers, updater) > 1) {
      return;
    }
    const auto is_pending = [&](size_t reader) { return !done_[reader]; };
    std::vector<size_t> needed;
    std::vector<Value> pieces;
    size_t bytes = 0;
    for (const size_t reader : memory.readers) {
      if (reader != updater) needed.push_back(reader);
    }
    for (const Value piece : memory.pieces) {
      if (!memories_[piece].is_output && std::ranges::none_of(memories_[piece].readers, is_pending)) continue;
      needed.push_back(makers_[pieces.emplace_back(piece)].value_or(updater));
      bytes += bytes_of(piece);
    }

    std::set<size_t> moved;
    while (!needed.empty()) {
      const size_t position = needed.back();
      needed.pop_back();
      if (done_[position] || !moved.insert(position).second) continue;
      if (position == updater || moved.size() > most_moved) return;
      const Node& node = graph_.nodes[position];
      const Updates own = updated_inputs(node);  // An update of another tensor makes no new bytes.
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const std::optional<size_t> input = i < own.size() ? own[i] : std::nullopt;
        const bool is_in_place = input && owners_[node.inputs[*input]] != target;
        bytes += node.op->view || is_in_place ? 0 : bytes_of(node.outputs[i]);
      }
      for (const Value input : node.inputs) {
        if (const std::optional<size_t> maker = makers_[input]) needed.push_back(*maker);
      }
    }
    if (2 * bytes > bytes_of(target)) return;
    for (const size_t position : moved) emit(position);
    for (const Value piece : pieces) memories_[piece].is_copied = true;
  }

  Graph& graph_;
  std::vector<Memory> memories_;               // For each value that owns its memory.
  std::vector<Value> owners_;                  // For each value.
  std::vector<std::optional<size_t>> makers_;  // For each value, the node that defines it.
  std::vector<bool> done_;                     // For each node.
  std::vector<size_t> order_;
};

}  // namespace

Updates updated_inputs(const Node& node) {
  if (node.op->updates_first_input) return {0};
  if (node.op == &cond_op) return updated_operands(subgraphs_of(node.attrs));
  if (node.op != &scan_op && node.op != &while_op && !is_while_gradient(*node.op)) return {};
  const ScanAttrs attrs = node.op == &scan_op ? node.attrs.as<ScanAttrs>() : ScanAttrs{};
  Updates updated(attrs.ys);
  for (size_t input = attrs.xs; updated.size() < subgraphs_of(node.attrs).back().outputs.size(); ++input) {
    updated.emplace_back(input);
  }
  return updated;
}

void order_updates(Graph& graph) {
  if (std::ranges::all_of(graph.nodes, [](const Node& node) { return updated_inputs(node).empty(); })) return;
  Ordering(graph).run();
}

}  // namespace reel::graph
