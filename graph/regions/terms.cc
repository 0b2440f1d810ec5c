#include "reel/graph/regions/terms.h"

#include <map>
#include <memory_resource>

#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

using code::Term;

class Flattener {
 public:
  Flattener(const Graph& graph, const Statement& statement, std::span<const code::Array> arrays)
      : nest{statement.shape, statement.reduced}, graph_(graph), arrays_(arrays) {
    nest.terms.reserve(2 * statement.nodes.size() + 1);
    for (const Node* node : statement.nodes) values_[node->outputs[0]].producer = node;
    for (const Node* root : statement.roots) {
      const IndexMap everywhere = identity_map(nest.shape);
      nest.results.push_back(role_of(graph, *root) == Role::reduction
                                 ? code::Result{reduced_term(*root, everywhere), {}, Reduction(graph, *root).combine}
                                 : code::Result{term(root->outputs[0], everywhere), {}});
    }
  }

  code::Nest nest;

 private:
  struct Known {
    const Node* producer = nullptr;
    InlineVector<std::pair<IndexMap, size_t>, 1> terms;
  };

  DType dtype_of(const Node& node) const { return graph_.values[node.outputs[0]].dtype; }
  size_t zero(DType dtype) { return nest.add({Term::Kind::zero, dtype}); }

  size_t term(Value value, const IndexMap& map) {
    Known& known = values_[value];
    for (const auto& [seen, found] : known.terms) {
      if (seen == map) return found;
    }
    const size_t made = known.producer ? compute(*known.producer, map)
                                       : nest.add_load(seen_through(arrays_[value], map, nest.shape.ndim()));
    return known.terms.emplace_back(map, made).second;
  }

  InlineVector<size_t, 3> operands(const Node& node, const IndexMap& map) {
    InlineVector<size_t, 3> terms;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      terms.push_back(term(node.inputs[i], operand_map(graph_, node, i, map)));
    return terms;
  }

  size_t compute(const Node& node, const IndexMap& map) {
    if (node.op->view || node.op == &prim::contiguous) return operands(node, map)[0];
    switch (role_of(graph_, node)) {
      case Role::pieces: return join(node, map);
      case Role::short_reduction: return write_out(node, map);
      default: return nest.add({Term::Kind::apply, dtype_of(node), operands(node, map), node.op});
    }
  }

  size_t join(const Node& node, const IndexMap& map) {
    const Pieces pieces(graph_, node, map, nest.shape);
    Term joined{.kind = Term::Kind::pieces, .dtype = dtype_of(node), .axis = pieces.axis};
    for (const Pieces::Piece& piece : pieces.all) {
      if (!piece.is_met) continue;
      joined.operands.push_back(piece.operand ? term(*piece.operand, piece.map) : zero(joined.dtype));
      joined.ends.push_back(piece.end);
    }
    // If the nest meets no piece, an outer piece keeps it from ever coming here.
    if (joined.operands.size() <= 1) return joined.operands.empty() ? zero(joined.dtype) : joined.operands[0];
    joined.ends.back() = nest.shape[pieces.axis];
    return nest.add(std::move(joined));
  }

  // What a reduction combines, in the dtype of its result.
  size_t reduced_term(const Node& node, const IndexMap& map) {
    const InlineVector<size_t, 3> terms = operands(node, map);
    if (node.op != &prim::matmul && nest.terms[terms[0]].dtype == dtype_of(node)) return terms[0];
    return nest.add(
        {Term::Kind::apply, dtype_of(node), terms, node.op == &prim::matmul ? &prim::multiply : &prim::astype});
  }

  // As in the kernels, a sum starts from +0.
  size_t write_out(const Node& node, const IndexMap& map) {
    const Reduction reduction(graph_, node);
    const DType dtype = dtype_of(node);
    std::optional<size_t> total;
    if (reduction.combine == &prim::add) total = zero(dtype);
    for (int64_t i = 0; i < reduction.count(); ++i) {
      const IndexMap at = reduction.term_map(map, i);
      if (node.op == &prim::matmul) {
        const InlineVector<size_t, 3> factors = operands(node, at);
        total = nest.add({Term::Kind::mul_add, dtype, {factors[0], factors[1], *total}});
      } else {
        const size_t next = reduced_term(node, at);
        total = total ? nest.add({Term::Kind::apply, dtype, {*total, next}, reduction.combine}) : next;
      }
    }
    return *total;
  }

  const Graph& graph_;
  std::span<const code::Array> arrays_;
  std::pmr::monotonic_buffer_resource memory_{4096};
  std::pmr::map<Value, Known> values_{&memory_};
};

}  // namespace

code::Array seen_through(const code::Array& array, const IndexMap& map, int64_t ndim) {
  code::Array seen{array.first, array.dtype, Strides(ndim, 0)};
  for (int64_t axis = 0; axis < array.strides.ndim(); ++axis) {
    seen.first.offset += map[axis].offset * array.strides[axis] * array.item_bytes();
    if (map[axis].scale != 0) seen.strides[map[axis].axis] += map[axis].scale * array.strides[axis];
  }
  return seen;
}

code::Nest nest_for(const Graph& graph, const Statement& statement, std::span<const code::Array> arrays) {
  return std::move(Flattener(graph, statement, arrays).nest);
}

}  // namespace reel::graph
