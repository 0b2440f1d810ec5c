#include "reel/graph/recheck.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"

namespace reel::graph {
namespace {

constexpr double share_of_time = 0.005;

const void* id_of(const Tensor& tensor) { return &tensor.node(); }
const void* id_of(const Variable& variable) { return variable.id(); }

// Updates `seen` with new handles, so that losing one of those is noticed too. A loss is reported until the next check.
template <class Handle>
bool lost_a_holder(const std::vector<Handle>& handles, std::vector<Holders>& seen) {
  for (size_t i = 0; i < handles.size(); ++i) {
    const Holders now(handles[i]);
    if (now.lost_one_since(seen[i])) return true;
    seen[i] = now;
  }
  return false;
}

template <class Handle>
std::vector<size_t> left_by_a_holder(const std::vector<Handle>& handles, const std::vector<Holders>& seen) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < handles.size(); ++i) {
    if (Holders(handles[i]).lost_one_since(seen[i])) positions.push_back(i);
  }
  return positions;
}

template <class Handle>
const Handle* first_replaced(const std::vector<Handle>& handles, const std::vector<size_t>& suspects,
                             const std::vector<Handle>& again) {
  for (const size_t i : suspects) {
    if (i >= again.size() || id_of(again[i]) != id_of(handles[i])) return &handles[i];
  }
  return nullptr;
}

using Difference = std::optional<std::string>;

bool same_bits(const Tensor& a, const Tensor& b) {
  if (!a.spec().is_like(b.spec())) return false;
  if (a.size() == 0 || (a.node().data == b.node().data && a.strides() == b.strides())) return true;
  const auto on_host = [](const Tensor& x) {
    const bool is_ready = x.device() == Device::cpu() && x.spec().is_contiguous();
    return is_ready ? x : copy_as(x, TensorSpec::row_major("trace", x.shape(), x.dtype()));
  };
  return std::memcmp(on_host(a).node().data, on_host(b).node().data, a.spec().bytes()) == 0;
}

// A graph, with the tensor of each value that is a constant or is captured.
struct Recorded {
  explicit Recorded(const Graph& given, std::span<const Tensor> captures = {})
      : graph(given), inputs(std::span(given.inputs).first(given.inputs.size() - captures.size())) {
    for (const auto& [value, tensor] : graph.constants) tensors[value] = &tensor;
    for (size_t i = 0; i < captures.size(); ++i) tensors[graph.inputs[inputs.size() + i]] = &captures[i];
  }

  const Graph& graph;
  std::span<const Value> inputs;
  std::vector<const Tensor*> tensors = std::vector<const Tensor*>(graph.values.size());
};

// The tracer numbers values in the order in which it meets them, so two recordings of the same work number them alike.
Difference compare_operands(std::string_view user, const Recorded& before, std::span<const Value> old_values,
                            const Recorded& now, std::span<const Value> values) {
  if (!std::ranges::equal(old_values, values)) return message("{} now takes other operands", user);
  for (const Value value : values) {
    const Tensor *old_tensor = before.tensors[value], *tensor = now.tensors[value];
    if (old_tensor == tensor || (old_tensor && tensor && same_bits(*old_tensor, *tensor))) continue;
    if (!old_tensor || !tensor) return message("{} now takes other operands", user);
    if (old_tensor->size() == 1 && old_tensor->spec().is_like(tensor->spec())) {
      return message("{} now takes {}, where it took {}", user, *tensor, *old_tensor);
    }
    return message("{} now takes a constant {} with other values", user, tensor->spec());
  }
  return std::nullopt;
}

Difference compare(const Recorded& before, const Recorded& now);

Difference compare_nodes(const Recorded& before, const Node& old_node, const Recorded& now, const Node& node) {
  const std::string_view name = node.op->name;
  if (old_node.op != node.op) return message("it now runs {}, where it ran {}", name, old_node.op->name);
  if (Difference found = compare_operands(name, before, old_node.inputs, now, node.inputs)) return found;
  if (!std::ranges::equal(old_node.attrs, node.attrs))
    return message("{} now has another size, position or option", name);
  if (!is_control_flow(*node.op)) return std::nullopt;
  const std::vector<Graph>&old_bodies = subgraphs_of(old_node.attrs), &bodies = subgraphs_of(node.attrs);
  for (size_t i = 0; i < bodies.size(); ++i) {
    if (Difference found = compare(Recorded(old_bodies[i]), Recorded(bodies[i])))
      return *found + message(", in {}", name);
  }
  return std::nullopt;
}

Difference compare(const Recorded& before, const Recorded& now) {
  const std::vector<Node>&old_nodes = before.graph.nodes, &nodes = now.graph.nodes;
  for (size_t i = 0; i < std::min(old_nodes.size(), nodes.size()); ++i) {
    if (Difference found = compare_nodes(before, old_nodes[i], now, nodes[i])) return found;
  }
  if (old_nodes.size() != nodes.size()) {
    return message("it now runs {} ops, where it ran {}", nodes.size(), old_nodes.size());
  }
  if (!std::ranges::equal(before.inputs, now.inputs)) return "it now uses other tensors or Variables";
  return compare_operands("its result", before, before.graph.outputs, now, now.graph.outputs);
}

}  // namespace

bool Recheck::lost_any_holder() {
  return lost_a_holder(closure_.captures, of_captures_) || lost_a_holder(closure_.variables, of_variables_);
}

Recheck::Suspects Recheck::suspects() const {
  return {left_by_a_holder(closure_.captures, of_captures_), left_by_a_holder(closure_.variables, of_variables_)};
}

std::optional<std::string> Recheck::replaced(const Suspects& suspects, const Closure& again) const {
  if (const Tensor* tensor = first_replaced(closure_.captures, suspects.captures, again.captures)) {
    return message("a captured {} was replaced", tensor->spec());
  }
  if (const Variable* variable = first_replaced(closure_.variables, suspects.variables, again.variables)) {
    return message("a captured Variable of {} was replaced", variable->spec());
  }
  return std::nullopt;
}

void Recheck::passed(Clock::duration cost) {
  note_holders();
  const Clock::time_point now = Clock::now();
  cost_ = cost;
  between_calls_ = (now - cost - checked_at_) / static_cast<double>(std::max<int64_t>(calls_ - checked_call_, 1));
  checked_at_ = now;
  checked_call_ = calls_;
  next_call_ = 2 * calls_;
}

void Recheck::replayed(Clock::duration replay) {
  // Both times overstate a call: `replay` ran with cold caches, and `between_calls_` includes the program's other work.
  const std::chrono::duration<double> call = std::min<std::chrono::duration<double>>(replay, between_calls_);
  const double calls_to_pay = std::ceil(cost_ / (share_of_time * call));
  if (calls_to_pay > 0 && calls_to_pay < static_cast<double>(checked_call_)) {
    next_call_ = checked_call_ + static_cast<int64_t>(calls_to_pay);
  }
}

void Recheck::note_holders() {
  of_captures_ = std::vector<Holders>(closure_.captures.begin(), closure_.captures.end());
  of_variables_ = std::vector<Holders>(closure_.variables.begin(), closure_.variables.end());
}

Difference first_difference(const Closure& before, const Closure& now) {
  if (Difference found = compare(Recorded(before.graphs[0], before.captures), Recorded(now.graphs[0], now.captures))) {
    return found;
  }
  const auto [old_variable, variable] =
      std::ranges::mismatch(before.variables, now.variables, {}, &Variable::id, &Variable::id);
  if (variable != now.variables.end()) return message("it now uses another Variable of {}", variable->spec());
  const auto value_of = [](const auto& written) { return written.second; };
  if (!std::ranges::equal(before.modes_written, now.modes_written, {}, value_of, value_of)) {
    return "it now sets a mode to another value";
  }
  return std::nullopt;
}

Difference difference_beside_replacements(const Closure& before, const Closure& now) {
  const Graph &old_graph = before.graphs[0], &graph = now.graphs[0];
  const auto same_place = [](const Node& a, const Node& b) { return a.op == b.op && a.inputs == b.inputs; };
  const bool same_form = old_graph.inputs == graph.inputs && old_graph.outputs == graph.outputs &&
                         std::ranges::equal(old_graph.values, graph.values, &TensorSpec::is_like) &&
                         std::ranges::equal(old_graph.nodes, graph.nodes, same_place);
  return same_form ? compare(Recorded(old_graph), Recorded(graph)) : std::nullopt;
}

}  // namespace reel::graph
