// Lowering: writes the code of one graph, statement by statement, and finds memory for the values between them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "reel/code/nest.h"
#include "reel/graph/regions/statements.h"

namespace reel::graph {

class Lowering {
 public:
  using Array = code::Array;

  /// Each output goes to its row-major destination. No two destinations are in one buffer, but a destination may be in
  /// the buffer of an input. The graph may use those buffers as it likes.
  Lowering(code::Builder& builder, const Graph& graph, std::span<const Array> inputs, std::vector<Array> destinations,
           bool is_outermost = false);

  /// Lets the graph overwrite an input's buffer.
  void donate(code::BufferId buffer) { buffers_[buffer].is_writable = true; }

  /// Writes the code. Returns false if kernels would be faster, which happens only to a region's outermost graph.
  bool run();

  /// Where an output has gone. In a region's outermost graph, a large output lies as its nest's input does.
  const Array& destination(size_t output) const { return destinations_[output]; }

  /// Whether the code stays right if an output's memory is that of an input.
  bool may_overwrite(size_t output, code::BufferId input) const;

 private:
  struct BufferUse {
    size_t busy_until = 0;  // The last statement that reads what it holds. Statements count from 1.
    bool is_writable = false;
    bool is_own = false;

    // The first statement that writes it, and the buffers which that statement reads only where it writes this one.
    size_t first_write = SIZE_MAX;
    std::vector<code::BufferId> in_step = {};
  };

  TensorSpec spec_of(Value value) const;
  bool is_used(Value value) const { return last_read_[value] > 0; }
  bool is_free(const Array& array) const;
  void find_hints();
  void bind(Value value, const Array& array);
  Array temporary(const TensorSpec& spec);
  Array place(Value value, const TensorSpec& spec, const std::function<bool(const Array&)>& may_share = nullptr);
  Array place(Value value) { return place(value, row_major(value)); }
  TensorSpec row_major(Value value) const;
  void copy(const Array& from, const Array& to, const Shape& shape);
  Array copied(Value value);
  Array updatable(const Node& node, Value before, Value after);
  void deliver_outputs();

  bool lower_nest(const Statement& statement);
  void lower_alias(const Node& node);
  void lower_gather(const Node& node);
  void lower_scatter(const Node& node);
  void lower_kernel(const Node& node);
  void lower_triangular(const Node& node);
  void lower_cond(const Node& node);
  void lower_loop(const Node& node);

  code::Builder& builder_;
  const Graph& graph_;
  std::vector<Statement> statements_;
  std::vector<Array> destinations_;
  bool is_outermost_;
  size_t now_ = 0;
  std::vector<Array> arrays_;
  std::vector<size_t> last_read_;
  std::map<Value, size_t> hints_;  // The output that a value becomes, perhaps after it has been updated in place.
  std::map<code::BufferId, BufferUse> buffers_;
  std::vector<code::BufferId> touched_;  // By the present statement.
};

}  // namespace reel::graph
