// The planner goes through the nodes from the last to the first. By then it knows every use of a node's result: which
// nests need which of its elements. It computes the node inside those nests if that repeats little work. Otherwise the
// node becomes a root, of the first nest that uses it if possible, and else of a new nest.

#include "reel/graph/regions/statements.h"

#include <algorithm>
#include <deque>
#include <set>

#include "reel/code/nest.h"
#include "reel/graph/graph_ops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

constexpr size_t most_uses = 16;     // Of a value that is not stored.
constexpr size_t most_passes = 8;    // That compute one value again.
constexpr size_t most_nodes = 256;   // In a nest.
constexpr size_t most_streams = 16;  // The large tensors that a nest reads, which all hold memory until it runs.
constexpr size_t most_cells = 128;   // The parts into which pieces cut a nest. Each has its own copy of the code.
constexpr size_t never = SIZE_MAX;

struct Group {
  Statement statement;
  size_t position;          // The node at whose place it runs.
  size_t deadline = never;  // The position of the first other statement that reads one of its results.
  Group* merged_into = nullptr;
  std::set<Value> streams = {};
  std::set<std::pair<int64_t, int64_t>> cuts = {};  // Each is an axis and a position.
};

struct Use {
  Group* group;
  IndexMap map;

  friend bool operator==(const Use&, const Use&) = default;
};

using Uses = InlineVector<Use, 1>;

struct Facts {
  Uses uses;
  size_t stored_by = never;  // The position by which it must be in memory.
  Value owner;               // What it is a view of, or else itself.
  bool may_be_overwritten = false;

  // If it were computed from stored values: the size of the largest, and the longest chain of work.
  int64_t footprint;
  int depth = 0;
};

bool has_room_for_cuts(const Group& group, std::set<std::pair<int64_t, int64_t>> cuts) {
  cuts.insert(group.cuts.begin(), group.cuts.end());
  Shape parts(group.statement.shape.size(), 1);
  for (const auto& [axis, position] : cuts) ++parts[axis];
  return cuts.size() == group.cuts.size() || (cuts.size() < most_cells && code::size_of(parts) <= int64_t{most_cells});
}

class Planner {
 public:
  explicit Planner(const Graph& graph) : graph_(graph), facts_(graph.values.size()) {
    for (Value value = 0; value < facts_.size(); ++value) {
      facts_[value].owner = value;
      facts_[value].footprint = graph.values[value].size();
    }
    for (const auto& [value, tensor] : graph.constants) {
      if (std::ranges::all_of(tensor.strides(), [](int64_t stride) { return stride == 0; }))
        facts_[value].footprint = 1;
    }
    for (const Node& node : graph.nodes) survey(node, roles_.emplace_back(role_of(graph, node)));
    for (const Value output : graph.outputs) facts_[output].stored_by = graph.nodes.size();
  }

  std::vector<Statement> run() && {
    for (size_t position = graph_.nodes.size(); position-- > 0;) decide(position);
    for (const Value input : graph_.inputs) read_from_memory(input);
    for (const Constant& constant : graph_.constants) read_from_memory(constant.value);
    std::vector<Statement> statements;
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
      if (group->merged_into) continue;
      Statement& statement = statements.emplace_back(std::move(group->statement));
      for (auto* nodes : {&statement.roots, &statement.nodes}) {
        std::ranges::sort(*nodes);
        nodes->erase(std::unique(nodes->begin(), nodes->end()), nodes->end());
      }
    }
    return statements;
  }

  bool is_pairwise(Value value) const {
    const int64_t size = graph_.values[value].size();
    return size > small_size && 8 * facts_[value].footprint <= size && facts_[value].depth <= 64;
  }

 private:
  const Shape& shape_of(Value value) const { return graph_.values[value].shape; }

  bool is_small_part(Value value) const {
    return 4 * graph_.values[value].size() <= graph_.values[facts_[value].owner].size();
  }

  void survey(const Node& node, Role role) {
    if (role == Role::control || role == Role::scatter) {
      for (const Value input : std::span(node.inputs).first(role == Role::scatter ? 1 : node.inputs.size())) {
        if (!is_small_part(input)) facts_[facts_[input].owner].may_be_overwritten = true;
      }
    }
    if (role == Role::view || role == Role::alias) facts_[node.outputs[0]].owner = facts_[node.inputs[0]].owner;
    if (role >= Role::reduction) return;
    Facts& result = facts_[node.outputs[0]];
    result.footprint = 0;
    for (const Value input : node.inputs) {
      result.footprint = std::max(result.footprint, facts_[input].footprint);
      const bool is_comparable = 8 * graph_.values[input].size() > graph_.values[node.outputs[0]].size();
      if (is_comparable) result.depth = std::max(result.depth, facts_[input].depth);
    }
    result.depth += role == Role::view ? 0 : 1;
  }

  void decide(size_t position) {
    const Node& node = graph_.nodes[position];
    const Role role = roles_[position];
    if (role > Role::reduction) return keep_whole(node, role, position);
    const Value value = node.outputs[0];
    const Uses& uses = facts_[value].uses;
    if (role != Role::view && role != Role::reduction && uses.size() <= most_uses) merge_users(value);
    settle(value);

    // A small part of a tensor is copied out, so that it does not stop that tensor from being updated in place.
    const bool is_copy =
        node.op == &prim::contiguous ||
        (node.op == &prim::slice && facts_[facts_[value].owner].may_be_overwritten && is_small_part(value));
    if (facts_[value].stored_by == never && !is_copy && can_inline(node, role)) {
      for (const Use& use : uses) enter(node, role, use);
    } else if (role == Role::view && !is_copy) {
      keep_whole(node, Role::alias, position);
    } else {
      make_root(node, role, position, is_copy || role == Role::reduction ? nullptr : group_to_join(node, role));
    }
  }

  void keep_whole(const Node& node, Role role, size_t position) {
    groups_.push_back({{role, {&node}, {&node}, {node.inputs.begin(), node.inputs.end()}}, position});
    for (const Value input : node.inputs) facts_[input].stored_by = position;
    for (const Value output : node.outputs) read_from_memory(output);
  }

  void read_from_memory(Value value, const Group* writer = nullptr) {
    settle(value);
    for (const Use& use : facts_[value].uses) {
      if (use.group != writer) use.group->statement.reads.push_back(value);
    }
  }

  // Brings a value's uses up to date with the merges.
  void settle(Value value) {
    for (Use& use : facts_[value].uses) {
      while (use.group->merged_into) use.group = use.group->merged_into;
    }
  }

  bool is_in_step(const Use& use, Value value) const {
    return use.group->statement.shape == shape_of(value) && use.map == identity_map(shape_of(value));
  }

  // Nests that go through the value in step become one, at the place of the later.
  void merge_users(Value value) {
    if (code::is_tiny(shape_of(value))) return;
    for (const Use& one : facts_[value].uses) {
      for (const Use& other : facts_[value].uses) {
        settle(value);
        if (one.group->position < other.group->position && is_in_step(one, value) && is_in_step(other, value)) {
          try_merge(*one.group, *other.group);
        }
      }
    }
  }

  static void try_merge(Group& early, Group& late) {
    Statement &from = early.statement, &to = late.statement;
    if (early.deadline <= late.position || from.nodes.size() + to.nodes.size() > most_nodes ||
        early.streams.size() + late.streams.size() > most_streams || !has_room_for_cuts(late, early.cuts) ||
        (from.reduced.bits != 0 && to.reduced.bits != 0 && from.reduced.bits != to.reduced.bits)) {
      return;
    }
    to.reduced.bits |= from.reduced.bits;
    to.roots.insert(to.roots.end(), from.roots.begin(), from.roots.end());
    to.nodes.insert(to.nodes.end(), from.nodes.begin(), from.nodes.end());
    to.reads.insert(to.reads.end(), from.reads.begin(), from.reads.end());
    late.deadline = std::min(late.deadline, early.deadline);
    late.streams.merge(early.streams);
    late.cuts.merge(early.cuts);
    early.merged_into = &late;
  }

  bool can_inline(const Node& node, Role role) const {
    const Value value = node.outputs[0];
    const Facts& facts = facts_[value];
    if (facts.uses.empty() || facts.uses.size() > most_uses) return false;
    const auto is_short_of_room = [](const Use& use) { return use.group->statement.nodes.size() >= 2 * most_nodes; };
    if (role == Role::view) return std::ranges::none_of(facts.uses, is_short_of_room);
    if (std::ranges::any_of(facts.uses, [&](const Use& use) { return count_copies(value, use) > most_uses; }))
      return false;
    // An op that can fail must see every element.
    if (role == Role::reduction || code::is_tiny(shape_of(value)) || may_fail(graph_, node)) return false;
    const int64_t size = graph_.values[value].size();
    const bool is_free = role == Role::pieces && size > small_size;
    if (!is_free && std::ranges::any_of(facts.uses, repeats)) return false;

    const size_t passes = count_passes(value);
    const bool is_worthwhile = passes == 1 || role == Role::pieces ||
                               (passes <= most_passes && (is_pairwise(value) || (size > small_size && is_light(node))));
    return is_worthwhile && std::ranges::all_of(facts.uses, [&](const Use& use) { return has_room(node, role, use); });
  }

  // Whether the node is one fast instruction on one stored tensor, as `x * 2` is. A stencil then need not store it.
  bool is_light(const Node& node) const {
    const auto is_large = [&](Value input) { return facts_[input].footprint > small_size; };
    return (node.op == &prim::multiply || node.op == &prim::add || node.op == &prim::subtract ||
            node.op == &prim::negative) &&
           facts_[node.outputs[0]].depth == 1 && std::ranges::count_if(node.inputs, is_large) == 1;
  }

  // Whether a loop of the nest comes back to the same elements. One short axis is written out, and so has no loop.
  static bool repeats(const Use& use) {
    const Shape& shape = use.group->statement.shape;
    int64_t visits = 1;
    for (int64_t axis = 0; axis < shape.ndim(); ++axis) {
      const auto follows = [&](const AxisMap& map) { return map.scale != 0 && map.axis == axis; };
      if (std::ranges::none_of(use.map, follows)) visits *= shape[axis];
    }
    return visits > short_axis;
  }

  // A use stands for all the terms of the short reductions that it has come through. Each has its own copy of the code.
  size_t count_copies(Value value, const Use& use) const {
    size_t copies = 1;
    for (int64_t axis = 0; axis < shape_of(value).ndim(); ++axis) {
      if (use.map[axis].scale == 0 && shape_of(value)[axis] <= short_axis) copies *= shape_of(value)[axis];
    }
    return copies;
  }

  // How often each element would be computed. Uses that differ only on short axes share their work.
  size_t count_passes(Value value) const {
    Uses distinct;
    for (Use use : facts_[value].uses) {
      for (int64_t axis = 0; axis < shape_of(value).ndim(); ++axis) {
        if (shape_of(value)[axis] <= short_axis) use.map[axis] = {};
      }
      if (std::ranges::count(distinct, use) == 0) distinct.push_back(std::move(use));
    }
    return distinct.size();
  }

  bool is_stream(const Group& group, Value value) const {
    return code::size_of(group.statement.shape) > small_size && facts_[value].footprint > small_size;
  }

  bool has_room(const Node& node, Role role, const Use& use) const {
    const Group& group = *use.group;
    const auto is_new = [&](Value input) {
      return is_stream(group, input) && !group.streams.contains(facts_[input].owner);
    };
    const size_t added = std::ranges::count_if(node.inputs, is_new);
    return group.statement.nodes.size() < most_nodes && (added <= 1 || group.streams.size() + added <= most_streams) &&
           (role != Role::pieces || has_room_for_cuts(group, cuts_for(node, use)));
  }

  std::set<std::pair<int64_t, int64_t>> cuts_for(const Node& node, const Use& use) const {
    const Pieces pieces(graph_, node, use.map, use.group->statement.shape);
    std::set<std::pair<int64_t, int64_t>> cuts;
    for (const Pieces::Piece& piece : pieces.all) {
      if (piece.is_met) cuts.emplace(pieces.axis, piece.end);
    }
    if (!cuts.empty()) cuts.erase(std::prev(cuts.end()));
    return cuts;
  }

  // If `group` is null, the node starts a new nest.
  void make_root(const Node& node, Role role, size_t position, Group* group) {
    const Value value = node.outputs[0];
    if (!group) {
      group = &groups_.emplace_back(Group{{.shape = shape_of(value)}, position});
      if (role == Role::reduction) {
        const Reduction reduction(graph_, node);
        group->statement.shape = reduction.shape;
        group->statement.reduced = reduction.axes;
      }
    }
    group->statement.roots.push_back(&node);
    group->deadline = std::min(group->deadline, first_reader(value, group));
    read_from_memory(value, group);
    enter(node, role, {group, identity_map(group->statement.shape)});
  }

  size_t first_reader(Value value, const Group* except) const {
    size_t first = facts_[value].stored_by == graph_.nodes.size() ? never : facts_[value].stored_by;
    for (const Use& use : facts_[value].uses)
      first = use.group == except ? first : std::min(first, use.group->position);
    return first;
  }

  // The first nest that uses the value, if it goes through the value in step and runs before all other readers.
  Group* group_to_join(const Node& node, Role role) const {
    const Value value = node.outputs[0];
    const Uses& uses = facts_[value].uses;
    if (uses.empty() || code::is_tiny(shape_of(value))) return nullptr;
    const Use& first = *std::ranges::min_element(uses, {}, [](const Use& use) { return use.group->position; });
    const auto fits = [&](const Use& use) { return use.group != first.group || is_in_step(use, value); };
    const bool is_first = first.group->position < first_reader(value, first.group);
    return is_first && std::ranges::all_of(uses, fits) && has_room(node, role, first) ? first.group : nullptr;
  }

  // Computes a node in a nest, and so passes the use on to the node's operands.
  void enter(const Node& node, Role role, const Use& use) {
    Group& group = *use.group;
    if (group.statement.nodes.empty() || group.statement.nodes.back() != &node) group.statement.nodes.push_back(&node);
    group.streams.erase(node.outputs[0]);
    const auto pass_on = [&](Value operand, IndexMap map) {
      if (is_stream(group, operand)) group.streams.insert(facts_[operand].owner);
      Uses& uses = facts_[operand].uses;
      const Use added{&group, std::move(map)};
      if (uses.size() > most_uses || std::ranges::count(uses, added) == 0) uses.push_back(added);
    };
    if (role == Role::pieces) {
      group.cuts.merge(cuts_for(node, use));
      for (const Pieces::Piece& piece : Pieces(graph_, node, use.map, group.statement.shape).all) {
        if (piece.operand) pass_on(*piece.operand, piece.map);
      }
      return;
    }
    const IndexMap map = role == Role::short_reduction ? Reduction(graph_, node).term_map(use.map, 0) : use.map;
    for (size_t i = 0; i < node.inputs.size(); ++i) pass_on(node.inputs[i], operand_map(graph_, node, i, map));
  }

  const Graph& graph_;
  std::vector<Facts> facts_;
  std::vector<Role> roles_;
  std::deque<Group> groups_;  // From the last to the first.
};

bool has_small_bodies(const Graph& graph, const Node& node) {
  const auto is_empty = [&](Value value) { return graph.values[value].size() == 0; };
  if (std::ranges::any_of(node.inputs, is_empty) || std::ranges::any_of(node.outputs, is_empty)) return false;
  return std::ranges::all_of(subgraphs_of(node.attrs), [](const Graph& body) {
    return std::ranges::all_of(plan_statements(body), [&](const Statement& inner) { return is_small(body, inner); });
  });
}

}  // namespace

std::vector<Statement> plan_statements(const Graph& graph) { return Planner(graph).run(); }

std::vector<bool> find_pairwise(const Graph& graph) {
  const Planner planner(graph);
  std::vector<bool> pairwise(graph.values.size());
  for (Value value = 0; value < pairwise.size(); ++value) pairwise[value] = planner.is_pairwise(value);
  return pairwise;
}

bool is_small(const Graph& graph, const Statement& statement) {
  if (!statement.role) return code::size_of(statement.shape) <= small_size;
  const Node& node = *statement.roots[0];
  const auto is_small_value = [&](Value value) { return graph.values[value].size() <= small_size; };
  switch (*statement.role) {
    case Role::alias: return true;
    case Role::scatter: return is_small_value(node.inputs[1]);
    case Role::control: return has_small_bodies(graph, node);
    default: return std::ranges::all_of(node.outputs, is_small_value);
  }
}

}  // namespace reel::graph
