#include "reel/graph/saved_reads.h"

#include <algorithm>

#include "reel/autograd/patches.h"
#include "reel/core/interceptor.h"
#include "reel/ops/internal/rules.h"

namespace reel::graph {
namespace {

using Flags = std::vector<bool>;
using Reads = SavedReads::Reads;

// Takes (saved, read), which are equal. Its value comes from the first, and its gradient goes to the second. It is only
// ever traced.
constinit const Op recall_op{
    .name = "recall",
    .arity = 2,
    .infer = [](const Call& call) { return input_specs(call, 1); },
    .vjp = {nullptr, [](Vjp& v) { return v.take_grad(); }},
};

// Follows one carry through a body. A value is *large* if it is computed from the carry and is not a small part of it.
// The small results of large values are the reads.
class Search {
 public:
  Search(const Graph& body, size_t input) : carry_(body.values[body.inputs[input]]) {
    Flags large(body.inputs.size());
    large[input] = true;
    follow(body, large, 1);
  }

  bool saves_memory() const {
    size_t bytes = 0;
    for (const auto& read : reads) bytes += read.second;
    return !needs_large_ && bytes <= carry_.bytes() / 2;
  }

  Reads reads;

 private:
  // Returns which outputs are large. The graph runs `runs` times in a step.
  Flags follow(const Graph& graph, const Flags& large_inputs, size_t runs) {
    Flags large(graph.values.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) large[graph.inputs[i]] = large_inputs[i];
    const auto flags_of = [&](std::span<const Value> values) {
      Flags flags;
      for (const Value value : values) flags.push_back(large[value]);
      return flags;
    };
    for (const Node& node : graph.nodes) {
      if (std::ranges::none_of(node.inputs, [&](Value input) { return large[input]; })) continue;
      const Flags inputs = flags_of(node.inputs);
      const Flags derived = node.op == &cond_op   ? through_cond(node, inputs, runs)
                            : node.op == &scan_op ? through_scan(node, inputs, runs)
                                                  : through_op(node, inputs);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const TensorSpec& spec = graph.values[node.outputs[i]];
        if (!derived[i]) continue;
        if (spec.size() == 0 || is_small_part(spec.size(), carry_.size())) {
          reads[{&graph, node.outputs[i]}] = runs * spec.bytes();
        } else {
          large[node.outputs[i]] = true;
        }
      }
    }
    return flags_of(graph.outputs);
  }

  Flags through_op(const Node& node, const Flags& inputs) {
    const Keep& keep = node.op->keep;
    if (keep.outputs || keep.auxiliary_outputs || node.op->differentiates_by_decomposition()) needs_large_ = true;
    for (size_t i = 0; i < inputs.size(); ++i) needs_large_ = needs_large_ || (inputs[i] && keep.inputs.has(i));
    return Flags(node.outputs.size(), true);
  }

  Flags through_cond(const Node& cond, const Flags& inputs, size_t runs) {
    Flags outputs(cond.outputs.size());
    for (const Graph& branch : subgraphs_of(cond.attrs)) {
      const Flags large = follow(branch, {inputs.begin() + 1, inputs.end()}, runs);
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = outputs[i] || large[i];
    }
    return outputs;
  }

  Flags through_scan(const Node& scan, Flags inputs, size_t runs) {
    const LoopLists n(scan);
    Flags outputs;
    for (Flags before; before != inputs;) {
      before = inputs;
      outputs = follow(subgraphs_of(scan.attrs)[0], before, runs * scan.attrs.as<ScanAttrs>().length);
      for (size_t i = 0; i < n.carries; ++i) inputs[n.xs + i] = before[n.xs + i] || outputs[n.ys + i];
    }
    outputs.resize(n.ys);
    for (size_t i = 0; i < 2 * n.carries; ++i) outputs.push_back(inputs[n.xs + i % n.carries]);
    return outputs;
  }

  TensorSpec carry_;
  bool needs_large_ = false;
};

enum class Use : uint8_t { record, recall };

// A copy of a graph in which the reads can be reached from the top level. To record, `slots` hold the reads. To recall,
// they are values that nothing defines yet.
class Exposed {
 public:
  Exposed(const Graph& original, const Reads& reads, Use use) : graph(original), reads_(reads), use_(use) {
    for (Node& node : std::exchange(graph.nodes, {})) {
      std::vector<Node> recalls;
      for (Value& output : node.outputs) {
        if (!reads.contains({&original, output})) continue;
        if (use == Use::record) {
          slots.push_back(output);
          continue;
        }
        const TensorSpec spec = graph.values[output];
        const Value read = graph.add_value(spec);
        recalls.push_back({&recall_op, {}, {add_slot(spec), read}, {std::exchange(output, read)}});
      }
      if (node.op == &cond_op) expose_cond(node);
      if (node.op == &scan_op) expose_scan(node);
      graph.nodes.push_back(std::move(node));
      std::ranges::move(recalls, std::back_inserter(graph.nodes));
    }
  }

  Graph graph;
  std::vector<Value> slots;

 private:
  Value add_slot(const TensorSpec& spec) { return slots.emplace_back(graph.add_value(spec)); }

  // A branch records zeros for the reads of the other branch.
  void expose_cond(Node& cond) {
    const std::vector<Graph>& originals = subgraphs_of(cond.attrs);
    std::array branches{Exposed(originals[0], reads_, use_), Exposed(originals[1], reads_, use_)};
    const auto list_of = [&](auto& holder) -> auto& { return use_ == Use::record ? holder.outputs : holder.inputs; };
    for (size_t side = 0; side < 2; ++side) {
      Graph &own = branches[side].graph, &other = branches[1 - side].graph;
      for (const Value slot : branches[side].slots) {
        const TensorSpec& spec = own.values[slot];
        list_of(own).push_back(slot);
        const Value unused = list_of(other).emplace_back(other.add_value(spec));
        if (use_ == Use::recall) {
          cond.inputs.push_back(add_slot(spec));
        } else {
          cond.outputs.push_back(add_slot(spec));
          const Interceptor::Bypass bypass;
          other.constants.push_back({unused, repeated_zero(spec)});
        }
      }
    }
    set_bodies(cond, cond.attrs, {std::move(branches[0].graph), std::move(branches[1].graph)});
  }

  // An inner scan's reads are stacked, as its last ys or xs.
  void expose_scan(Node& scan) {
    Exposed body(subgraphs_of(scan.attrs)[0], reads_, use_);
    auto attrs = scan.attrs.as<ScanAttrs>();
    for (const Value slot : body.slots) {
      const Value rows = add_slot(stacked(body.graph.values[slot], attrs.length));
      if (use_ == Use::record) {
        body.graph.outputs.insert(body.graph.outputs.begin() + attrs.ys, slot);
        scan.outputs.insert(scan.outputs.begin() + attrs.ys++, rows);
      } else {
        body.graph.inputs.insert(body.graph.inputs.begin() + attrs.xs, slot);
        scan.inputs.insert(scan.inputs.begin() + attrs.xs++, rows);
      }
    }
    set_bodies(scan, attrs, {std::move(body.graph)});
  }

  const Reads& reads_;
  Use use_;
};

}  // namespace

SavedReads::SavedReads(const Graph& body, const LoopLists& lists) : body_(body), lists_(lists) {
  for (size_t input = lists.xs; input < lists.first_invariant(); ++input) {
    if (body.values[body.inputs[input]].size() <= few_elements) continue;
    if (Search search(body, input); search.saves_memory()) reads_.merge(search.reads);
  }
}

Graph SavedReads::recording() const {
  Exposed body(body_, reads_, Use::record);
  std::vector<Value>& outputs = body.graph.outputs;
  outputs.insert(outputs.begin() + static_cast<ptrdiff_t>(lists_.ys), body.slots.begin(), body.slots.end());
  return std::move(body.graph);
}

Graph SavedReads::recalling() const {
  Exposed body(body_, reads_, Use::recall);
  body.graph.inputs.insert(body.graph.inputs.end(), body.slots.begin(), body.slots.end());
  return std::move(body.graph);
}

void SavedReads::forget_carries(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (is_control_flow(*node.op)) edit_bodies(node, forget_carries);
    if (node.op != &recall_op) continue;
    node = {&prim::reshape, graph.values[node.outputs[0]].shape, {node.inputs[0]}, node.outputs};
  }
}

}  // namespace reel::graph
