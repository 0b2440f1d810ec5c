#include "reel/graph/inspect/outline.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <unordered_map>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/function.h"
#include "reel/graph/graph_ops.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

using Kind = Line::Kind;
using Values = std::vector<Line::Value>;

std::string axes_text(AxisSet set) {
  Shape axes;
  for (int64_t axis = 0; axis < max_ndim; ++axis) {
    if (set.has(axis)) axes.push_back(axis);
  }
  return to_string(axes);
}

std::string field_text(const Field& field, const Attrs& attrs) {
  const int64_t* words = attrs.begin() + field.word;
  switch (field.kind) {
    case Field::Kind::integer: return message("{}", words[0]);
    case Field::Kind::flag: return words[0] != 0 ? "true" : "false";
    case Field::Kind::real: return message("{}", std::bit_cast<double>(words[0]));
    case Field::Kind::dtype: return std::string(format_as(static_cast<DType>(words[0])));
    case Field::Kind::axes: return axes_text({static_cast<uint64_t>(words[0])});
    case Field::Kind::pair: return message("{}x{}", words[0], words[1]);
    case Field::Kind::list: break;
  }
  return to_string(attrs.integers());
}

std::vector<std::string> attributes_of(const Node& node) {
  std::vector<std::string> texts;
  for (const Field& field : node.op->attributes.fields) {
    texts.push_back(message("{}={}", field.name, field_text(field, node.attrs)));
  }
  if (texts.empty() && !node.attrs.integers().empty()) texts.push_back("words=" + to_string(node.attrs.integers()));
  return texts;
}

// A user may have named the op.
std::string name_of(const Op& op) {
  const std::string quoted = message("{:?}", op.name);
  return quoted.substr(1, quoted.size() - 2);
}

bool repeats_one_element(const TensorSpec& spec) {
  for (int64_t axis = 0; axis < spec.ndim(); ++axis) {
    if (spec.shape[axis] != 1 && spec.strides[axis] != 0) return false;
  }
  return spec.size() > 0;
}

std::string first_element(const Tensor& tensor) {
  const Tensor element = make_view(tensor, {.dtype = tensor.dtype(), .device = tensor.device()}, 0);
  if (element.dtype() == DType::boolean) return element.item<bool>() ? "true" : "false";
  if (is_integer(element.dtype())) return message("{}", element.item<int64_t>());
  return element.dtype() == DType::f64 ? message("{}", element.item<double>()) : message("{}", element.item<float>());
}

std::string body_title(const Op& op, size_t i) {
  if (&op == &cond_op) return i == 0 ? "if true" : "if false";
  return i == 0 ? "body" : "backward body";
}

Line boundary(std::string_view role, size_t i) { return {Kind::boundary, message("{} {}", role, i)}; }

class Outliner {
 public:
  // Gives the line for an input or an output of a graph, without the value.
  using Boundary = std::function<Line(size_t)>;

  std::vector<Line> lines_of(const Graph& graph, const Boundary& input_line, const Boundary& output_line) {
    std::vector<Line> lines;
    Values values(graph.values.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const Value input = graph.inputs[i];
      lines.emplace_back(input_line(i)).outputs = {values[input] = fresh(graph.values[input])};
    }
    for (const auto& [value, tensor] : graph.constants) {
      if (tensor.ndim() == 0) {
        values[value] = {first_element(tensor), format_as(tensor.spec())};
        continue;
      }
      const std::string label = repeats_one_element(tensor.spec()) ? "constant " + first_element(tensor) : "constant";
      lines.push_back({Kind::constant, label, {}, {values[value] = fresh(tensor.spec())}});
    }
    for (const Node& node : graph.nodes) {
      Values inputs;
      for (const Value input : node.inputs) inputs.push_back(values[input]);
      lines.push_back(node.op == &fused::loop ? loop_line(node, inputs, values) : op_line(graph, node, inputs, values));
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      lines.emplace_back(output_line(i)).inputs = {values[graph.outputs[i]]};
    }
    return lines;
  }

 private:
  Line::Value fresh(const TensorSpec& spec) { return {message("%{}", next_++), format_as(spec)}; }

  // This and the next enter the node's outputs in `values`.
  Line op_line(const Graph& graph, const Node& node, const Values& inputs, Values& values) {
    Line line{Kind::op, name_of(*node.op), inputs, {}, attributes_of(node)};
    if (node.op == &fused::norm) line.label += node.attrs.object<FusedNorm>().summary();
    for (const Value output : node.outputs) line.outputs.push_back(values[output] = fresh(graph.values[output]));
    if (!is_control_flow(*node.op)) return line;
    for (const Graph& body : subgraphs_of(node.attrs)) {
      line.inner.push_back(
          {.kind = Kind::body,
           .label = body_title(*node.op, line.inner.size()),
           .inner = lines_of(body, std::bind_front(boundary, "input"), std::bind_front(boundary, "output"))});
    }
    return line;
  }

  Line loop_line(const Node& node, Values numbered, Values& values) {
    const auto& loop = node.attrs.object<FusedLoop>();
    Line line{Kind::fused_loop, "fused loop over " + to_string(loop.shape)};
    for (const FusedLoop::Instruction& instruction : loop.instructions) {
      Line& inner = line.inner.emplace_back(Line{Kind::op, name_of(*instruction.op)});
      for (const size_t operand : instruction.operands) inner.inputs.push_back(numbered[operand]);
      inner.outputs = {numbered.emplace_back(fresh(instruction.result))};
      if (instruction.op == &prim::sum) inner.attributes = {"axes=" + axes_text(instruction.summed)};
    }
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      values[node.outputs[i]] = numbered[loop.input_count + loop.outputs[i]];
    }
    return line;
  }

  size_t next_ = 0;
};

}  // namespace

std::string Line::call(size_t most) const {
  if (kind != Kind::op) return inputs.empty() ? label : label + " = " + inputs[0].name;
  std::string text = label + "(";
  for (size_t i = 0; i < std::min(inputs.size(), most); ++i) text += (i > 0 ? ", " : "") + inputs[i].name;
  return text + (inputs.size() > most ? ", ...)" : ")");
}

std::vector<Line> outline(Function& function, GraphStage stage, const NamedVariables& names) {
  const Closure& closure = function.closure();
  std::unordered_map<const void*, std::string_view> known;
  for (const auto& [name, variable] : names) known.try_emplace(variable.id(), name);
  const auto access = [&](std::string_view verb, size_t i) -> Line {
    const auto found = known.find(closure.variables[i].id());
    return {Kind::variable,
            found == known.end() ? message("{} variable {}", verb, i) : message("{} {:?}", verb, found->second)};
  };

  const Graph graph = stage == GraphStage::traced ? function.bound() : function.optimized();
  const size_t arguments = function.argument_specs().size();
  const size_t results = graph.outputs.size() - closure.written;
  return Outliner().lines_of(
      graph, [&](size_t i) { return i < arguments ? boundary("argument", i) : access("read", i - arguments); },
      [&](size_t i) { return i < results ? boundary("result", i) : access("write", i - results); });
}

}  // namespace reel::graph
