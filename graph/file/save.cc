// GraphFunction::save. A file holds the graph as it was traced. So a loaded graph can be differentiated, and the format
// does not depend on the passes.

#include <bit>
#include <map>
#include <unordered_map>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/variable_lock.h"
#include "reel/graph/file/encoding.h"
#include "reel/graph/function.h"
#include "reel/graph/graph_function.h"
#include "reel/graph/graph_ops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// Stores only one position of each axis along which the tensor is broadcast.
void write_constant(Encoder& out, const Tensor& tensor) {
  TensorSpec stored = tensor.spec();
  AxisSet repeated;
  for (int64_t axis = 0; axis < stored.ndim(); ++axis) {
    if (stored.strides[axis] != 0 || stored.shape[axis] < 2) continue;
    repeated.add(axis);
    stored.shape[axis] = 1;
  }
  out.spec(tensor.spec());
  out.number(repeated.bits);
  out.elements(make_view(tensor, stored, 0));
}

void write_field(Encoder& out, const Field& field, const Attrs& attrs) {
  const int64_t* words = attrs.begin() + field.word;
  switch (field.kind) {
    case Field::Kind::integer: return out.integer(words[0]);
    case Field::Kind::flag: return out.number(words[0] != 0);
    case Field::Kind::real: return out.real(std::bit_cast<double>(words[0]));
    case Field::Kind::dtype: return out.dtype(static_cast<DType>(words[0]));
    case Field::Kind::axes: return out.number(words[0]);
    case Field::Kind::pair: out.integer(words[0]); return out.integer(words[1]);
    case Field::Kind::list: return out.integers(attrs.integers());
  }
}

void write_graph(Encoder& out, const Graph& graph, size_t depth) {
  if (depth > max_nesting) fail("control flow is nested more than {} deep", max_nesting);
  // A file numbers the values in the order of their definitions.
  std::vector<size_t> numbers(graph.values.size());
  size_t defined = 0;
  const auto write_uses = [&](std::span<const Value> values) {
    out.number(values.size());
    for (const Value value : values) out.number(numbers[value]);
  };

  out.number(graph.inputs.size());
  for (const Value input : graph.inputs) {
    out.spec(graph.values[input]);
    numbers[input] = defined++;
  }
  out.number(graph.constants.size());
  for (const auto& [value, tensor] : graph.constants) {
    write_constant(out, tensor);
    numbers[value] = defined++;
  }
  out.number(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (node.op == &transfer_op) fail("a file holds a graph for one device; call .to() outside the traced function");
    if (find_stored_op(node.op->name) != node.op) {
      fail("the op '{}' is not one of Reel's own, and a file cannot hold its code; write it in terms of Reel's ops",
           node.op->name);
    }
    // A graph that would not load must not replace a good file.
    infer_untrusted(*node.op, specs_of(graph, node.inputs), node.attrs);
    out.text(node.op->name);
    write_uses(node.inputs);
    for (const Field& field : node.op->attributes.fields) write_field(out, field, node.attrs);
    for (size_t i = 0; i < graph_count(node.op->attributes, node.attrs); ++i) {
      write_graph(out, subgraphs_of(node.attrs)[i], depth + 1);
    }
    out.number(node.outputs.size());
    for (const Value output : node.outputs) numbers[output] = defined++;
  }
  write_uses(graph.outputs);
}

using Names = std::map<std::string_view, size_t>;

// Maps each name in `named` to its Variable's position in `variables`. Names of other Variables are ignored.
Names positions_by_name(const std::vector<Variable>& variables, const NamedVariables& named) {
  std::unordered_map<const void*, size_t> positions;
  for (size_t i = 0; i < variables.size(); ++i) positions[variables[i].id()] = i;
  Names names;
  for (const auto& [name, variable] : named) {
    const auto used = positions.find(variable.id());
    if (used != positions.end() && names.try_emplace(name, used->second).first->second != used->second) {
      fail("two Variables have the name {:?}", name);
    }
  }
  return names;
}

void write_variables(Encoder& out, const Closure& closure, const Names& names) {
  out.number(closure.variables.size());
  for (const Variable& variable : closure.variables) out.number(variable.trainable());
  out.number(closure.written);
  out.number(names.size());
  for (const auto& [name, position] : names) {
    out.text(name);
    out.number(position);
  }
  const VariableLock lock(closure.variables);  // Another thread's replay must not run between two values.
  for (size_t i = 0; i < closure.variables.size(); ++i) {
    if (is_placeholder(lock.value(i))) {
      fail("a Variable of {} has no value yet; call the function once, outside any trace, before saving it",
           closure.variables[i].spec());
    }
    out.elements(lock.value(i));
  }
}

}  // namespace
}  // namespace reel::graph

void reel::GraphFunction::save(const std::filesystem::path& path, const NamedVariables& names) const try {
  const graph::Closure& closure = function_->closure();
  for (const Tensor& capture : closure.captures) {
    if (!is_placeholder(capture)) continue;
    fail("the function captured {}, a placeholder of an enclosing trace, which has no values; pass it as an argument",
         capture.spec());
  }
  graph::Names all_names = graph::positions_by_name(closure.variables, names);
  all_names.merge(graph::positions_by_name(closure.variables, names_));

  graph::Encoder out;
  graph::write_graph(out, function_->bound(), 0);
  graph::write_variables(out, closure, all_names);
  out.write(path);
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  fail("save: {}: {}", path.string(), error.what());
}
