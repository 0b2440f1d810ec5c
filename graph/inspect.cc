// GraphFunction::listing and to_dot: a graph as indented text, and as a drawing.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/function.h"
#include "reel/graph/graph_function.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/regions/region.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// One step of a function, or a block of them.
struct Line {
  enum class Kind : uint8_t {
    boundary,  // An argument or a result, of the function or of a body.
    variable,  // A read or a write.
    constant,
    op,
    fused,  // A fused loop or a region. Its lines use and define values as any others do.
    body,   // A block inside a control-flow op.
  };

  // A value's name, such as "%7", is unique in the outline. A 0-d constant's name is its number.
  struct Value {
    std::string name;
    std::string spec;
  };

  Kind kind;
  std::string label;
  std::vector<Value> inputs = {};
  std::vector<Value> outputs = {};
  std::vector<std::string> attributes = {};  // Each as "name=value".
  std::vector<Line> inner = {};

  // Such as "multiply(%3, 0.5)" or "result 0 = %4". The inputs after the first `most` become "...".
  std::string call(size_t most = SIZE_MAX) const;
};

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

// Escapes the name, since a user may have chosen it.
std::string op_label(const Op& op) {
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
  const DType dtype = element.dtype();
  switch (kind_of(dtype)) {
    case DTypeKind::boolean: return element.item<bool>() ? "true" : "false";
    case DTypeKind::integer:
      return is_unsigned_integer(dtype) ? message("{}", element.item<uint64_t>())
                                        : message("{}", element.item<int64_t>());
    case DTypeKind::floating: break;
  }
  return detail::holds(DType::f32, dtype) ? message("{}", element.item<float>())
                                          : message("{}", element.item<double>());
}

std::string body_title(const Op& op, size_t i) {
  if (&op == &cond_op) return i == 0 ? "if true" : "if false";
  return i == 0 ? "body" : i % 2 == 1 ? "backward body" : "forward body";
}

Line boundary(std::string_view role, size_t i) { return {Kind::boundary, message("{} {}", role, i)}; }

class Outliner {
 public:
  // Returns the line for an input or an output of a graph, without its value.
  using Boundary = std::function<Line(size_t)>;

  std::vector<Line> lines_of(const Graph& graph, const Boundary& input_line, const Boundary& output_line) {
    std::vector<Line> lines;
    Values values(graph.values.size());
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const Value input = graph.inputs[i];
      lines.emplace_back(input_line(i)).outputs = {values[input] = fresh(graph.values[input])};
    }
    append_nodes(graph, values, lines);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      lines.emplace_back(output_line(i)).inputs = {values[graph.outputs[i]]};
    }
    return lines;
  }

 private:
  Line::Value fresh(const TensorSpec& spec) { return {message("%{}", next_++), format_as(spec)}; }

  // `values` has the graph's inputs, and gets the rest of its values.
  void append_nodes(const Graph& graph, Values& values, std::vector<Line>& lines) {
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
      lines.push_back(node.op == &fused::loop ? loop_line(node, inputs, values)
                      : node.op == &region_op ? region_line(node, inputs, values)
                                              : op_line(graph, node, inputs, values));
    }
  }

  // Enters the node's outputs in `values`.
  Line op_line(const Graph& graph, const Node& node, const Values& inputs, Values& values) {
    Line line{Kind::op, op_label(*node.op), inputs, {}, attributes_of(node)};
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

  // Like op_line, for a fused loop.
  Line loop_line(const Node& node, Values numbered, Values& values) {
    const auto& loop = node.attrs.object<FusedLoop>();
    Line line{Kind::fused, "fused loop over " + to_string(loop.shape)};
    for (const FusedLoop::Instruction& instruction : loop.instructions) {
      Line& inner = line.inner.emplace_back(Line{Kind::op, op_label(*instruction.op)});
      for (const size_t operand : instruction.operands) inner.inputs.push_back(numbered[operand]);
      inner.outputs = {numbered.emplace_back(fresh(instruction.result))};
      if (instruction.op == &prim::sum) inner.attributes = {"axes=" + axes_text(instruction.summed)};
    }
    for (size_t i = 0; i < loop.outputs.size(); ++i) {
      values[node.outputs[i]] = numbered[loop.input_count + loop.outputs[i]];
    }
    return line;
  }

  // Like op_line, for a region. If it is one plain loop, it looks as it does on every other device.
  Line region_line(const Node& node, const Values& inputs, Values& values) {
    const Graph& whole = node.attrs.object<Region>().graph;
    Graph looped = whole;
    fuse_loops(looped);
    const bool is_one_loop = looped.nodes.size() == 1 && looped.nodes[0].op == &fused::loop;
    Values inside(whole.values.size());
    for (size_t i = 0; i < inputs.size(); ++i) inside[whole.inputs[i]] = inputs[i];
    Line line{Kind::fused, "machine code"};
    append_nodes(is_one_loop ? looped : whole, inside, line.inner);
    for (size_t i = 0; i < node.outputs.size(); ++i) values[node.outputs[i]] = inside[whole.outputs[i]];
    return is_one_loop && line.inner.size() == 1 ? line.inner[0] : line;
  }

  size_t next_ = 0;
};

std::string Line::call(size_t most) const {
  if (kind != Kind::op) return inputs.empty() ? label : label + " = " + inputs[0].name;
  std::string text = label + "(";
  for (size_t i = 0; i < std::min(inputs.size(), most); ++i) text += (i > 0 ? ", " : "") + inputs[i].name;
  return text + (inputs.size() > most ? ", ...)" : ")");
}

// The function as lines that refer to each other, from which both the listing and the drawing are made. No text in the
// result holds a control character.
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

void append_lines(std::string& text, const std::vector<Line>& lines, size_t depth) {
  for (const Line& line : lines) {
    text.append(2 * depth, ' ');
    for (const auto& output : line.outputs) {
      text += output.name + ": " + output.spec + (&output == &line.outputs.back() ? " = " : ", ");
    }
    text += line.call();
    for (const std::string& attribute : line.attributes) text += " " + attribute;
    text += '\n';
    append_lines(text, line.inner, depth + 1);
  }
}

constexpr size_t most_listed = 6;  // The most inputs, and the most outputs, that a node's label shows.

std::string dot_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    switch (c) {
      case '"': result += "\\\""; break;
      case '\\': result += "\\\\"; break;
      case '\n': result += "\\n"; break;
      case '&': result += "&amp;"; break;  // Graphviz reads entities in plain strings too.
      default: result += c;
    }
  }
  return result + '"';
}

std::string label_of(const Line& line) {
  std::string label = line.call(most_listed);
  for (size_t i = 0; i < line.attributes.size(); ++i) label += (i % 3 == 0 ? "\n" : " ") + line.attributes[i];
  for (size_t i = 0; i < line.outputs.size(); ++i) {
    if (i == most_listed) return label + "\n...";
    label += "\n" + line.outputs[i].name + ": " + line.outputs[i].spec;
  }
  return label;
}

std::string_view style_of(Line::Kind kind) {
  switch (kind) {
    case Line::Kind::boundary: return R"(fillcolor="#cfe5ff")";
    case Line::Kind::variable: return R"(fillcolor="#d5f0d0")";
    case Line::Kind::constant: return R"(fillcolor="#e6e6e6")";
    case Line::Kind::op: return R"(fillcolor="white")";
    case Line::Kind::fused: return R"(color="#d98c1f" fillcolor="#fff0d6")";
    case Line::Kind::body: break;
  }
  return R"(color="#7d62b8" fillcolor="#f1ecfb")";
}

// The outline in the DOT language, with a node for each line and a cluster for each block.
class Drawing {
 public:
  std::string draw(const std::vector<Line>& lines) && {
    add_lines(lines, 1);
    return R"(digraph reel {
  graph [compound=true fontname="Helvetica" fontsize=11 labeljust=l nodesep=0.2 ranksep=0.3 style="rounded,filled"]
  node [shape=box style="rounded,filled" fontname="Helvetica" fontsize=10 height=0.3 margin="0.08,0.04"]
  edge [color="#555555" arrowsize=0.6]
)" + nodes_ +
           edges_ + "}\n";
  }

 private:
  void add_lines(const std::vector<Line>& lines, size_t depth) {
    for (const Line& line : lines) {
      if (line.kind == Line::Kind::fused) {
        add_cluster(line, depth);
      } else {
        add_node(line, depth);
      }
    }
  }

  void add_node(const Line& line, size_t depth) {
    const size_t id = node_count_++;
    nodes_.append(2 * depth, ' ');
    nodes_ += message("n{} [label={} {}]\n", id, dot_string(label_of(line)), style_of(line.kind));
    std::unordered_set<size_t> sources;
    for (const Line::Value& input : line.inputs) {
      const auto source = producers_.find(input.name);  // A 0-d constant has no node.
      if (source != producers_.end() && sources.insert(source->second).second) {
        edges_ += message("  n{} -> n{}\n", source->second, id);
      }
    }
    for (const Line::Value& output : line.outputs) producers_[output.name] = id;

    for (const Line& body : line.inner) {
      if (body.inner.empty()) continue;
      // An edge can reach a cluster only through a node inside it.
      edges_ += message("  n{} -> n{} [lhead=cluster{} style=dashed minlen=2]\n", id, node_count_, cluster_count_);
      add_cluster(body, depth);
    }
  }

  void add_cluster(const Line& block, size_t depth) {
    const std::string indent(2 * depth, ' ');
    nodes_ += message("{0}subgraph cluster{1} {{\n{0}  graph [label={2} {3}]\n", indent, cluster_count_++,
                      dot_string(block.label), style_of(block.kind));
    add_lines(block.inner, depth + 1);
    nodes_ += indent + "}\n";
  }

  std::string nodes_;
  std::string edges_;  // Edges come last, since an edge inside a cluster would pull both of its ends in.
  std::unordered_map<std::string, size_t> producers_;
  size_t node_count_ = 0;
  size_t cluster_count_ = 0;
};

}  // namespace
}  // namespace reel::graph

namespace reel {

std::string GraphFunction::listing(GraphStage stage) const {
  std::string text;
  graph::append_lines(text, graph::outline(*function_, stage, names_), 0);
  return text;
}

std::string GraphFunction::to_dot(GraphStage stage) const {
  return graph::Drawing().draw(graph::outline(*function_, stage, names_));
}

}  // namespace reel
