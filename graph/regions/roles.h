// What generated code can do with a node, and which elements of its operands each element of its result needs.
#pragma once

#include <optional>
#include <vector>

#include "reel/graph/ir.h"

namespace reel::graph {

/// Work on at most this many elements is *small*: calling a kernel for it would be a good part of its cost.
inline constexpr int64_t small_size = 4096;

/// An axis of at most this size is *short*: its positions are written out one by one.
inline constexpr int64_t short_axis = 4;

enum class Role : uint8_t {
  // These can be computed inside the loops of a nest.
  view,
  elementwise,
  pieces,           ///< concat, or the zeros around a slice's gradient.
  short_reduction,  ///< A reduction or a matrix product with few terms for each result.
  reduction,        ///< Its result is complete only when its nest has ended.

  // These take their operands from memory.
  alias,  ///< Any other view.
  gather,
  scatter,
  triangular,  ///< cholesky or solve_triangular, of tiny matrices.
  control,     ///< scan, while_loop or cond.
  kernel,      ///< Anything else.
};

Role role_of(const Graph& graph, const Node& node);

/// A position on one axis of a value: `scale` times the position on an axis of a nest, plus `offset`.
struct AxisMap {
  int64_t axis = 0;
  int64_t scale = 0;
  int64_t offset = 0;

  friend bool operator==(const AxisMap&, const AxisMap&) = default;
};

/// Says which element of a value goes with each position of a nest. The map of an axis of size 1 is all zeros.
using IndexMap = InlineVector<AxisMap, 4>;

IndexMap identity_map(const Shape& shape);

/// A reduction or a product has a term at each position of `shape`.
struct Reduction {
  Reduction(const Graph& graph, const Node& node);

  /// The number of terms for each result.
  int64_t count() const;

  /// The map of the results in a nest of `shape`.
  IndexMap result_map() const;

  /// The map of term number `term`, given the map of the results.
  IndexMap term_map(const IndexMap& results, int64_t term) const;

  Shape shape;
  AxisSet axes;
  bool keepdims = false;
  const Op* combine;  ///< The elementwise op that joins two terms.
};

/// The map of an operand, given the map of the node's result, or of its terms if it is a reduction. It is not for
/// Role::pieces.
IndexMap operand_map(const Graph& graph, const Node& node, size_t operand, const IndexMap& map);

/// The pieces of a node's result in the order in which a nest meets them, on the nest's axis `axis`.
struct Pieces {
  Pieces(const Graph& graph, const Node& node, const IndexMap& map, const Shape& nest);

  struct Piece {
    std::optional<Value> operand;  ///< Nothing stands for zeros.
    IndexMap map;
    bool is_met = false;
    int64_t end = 0;
  };

  int64_t axis;
  std::vector<Piece> all;
};

}  // namespace reel::graph
