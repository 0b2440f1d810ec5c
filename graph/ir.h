// Graph: a list of ops in an order in which they can run, and the values between them. Each value is defined once.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "reel/core/dispatch.h"
#include "reel/core/inspection.h"

namespace reel::graph {

/// A position in Graph::values.
using Value = size_t;

struct Node {
  const Op* op;
  Attrs attrs;
  InlineVector<Value, 3> inputs;
  InlineVector<Value, 1> outputs;
  const inspection::Origin* origin = nullptr;  ///< Known only if it was traced under the NaN guard.
};

struct Constant {
  Value value;
  Tensor tensor;
};

/// A pure function. Variables and captured tensors are among its inputs and outputs; see Closure.
struct Graph {
  std::vector<TensorSpec> values;  ///< Their strides mean nothing: layouts are chosen when the graph is compiled.
  std::vector<Value> inputs;
  std::vector<Constant> constants;
  std::vector<Node> nodes;
  std::vector<Value> outputs;

  Value add_value(const TensorSpec& spec) {
    values.push_back(spec);
    return values.size() - 1;
  }
};

/// The attributes of a control-flow op.
struct Subgraphs final : AttrObject {
  explicit Subgraphs(std::vector<Graph> bodies) : graphs(std::move(bodies)) {}
  std::vector<Graph> graphs;
};

/// Turns the graph's last inputs into constants.
void bind_last_inputs(Graph& graph, std::span<const Tensor> tensors);

/// The device of all the graph's nodes and outputs, or nothing if they are on several devices.
std::optional<Device> device_of(const Graph& graph);

/// Whether the node's kernel can throw for some values.
bool may_fail(const Graph& graph, const Node& node);

/// For each value, how many nodes and outputs use it.
std::vector<size_t> count_uses(const Graph& graph);

/// Runs the graph op by op through the dispatcher, so that interceptors see every op.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace reel::graph
