// GraphFunction::load. Passes and kernels trust their graph, so everything from the file is checked before it is added.

#include <bit>
#include <unordered_set>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/file/encoding.h"
#include "reel/graph/function.h"
#include "reel/graph/graph_function.h"
#include "reel/graph/graph_ops.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

// Bounds the total size of all values, so that planning their memory cannot overflow.
constexpr uint64_t max_total_bytes = uint64_t{1} << 60;

class Loader {
 public:
  explicit Loader(const std::filesystem::path& path) : in_(path) {}

  GraphFunction function() {
    Closure closure;
    const Graph& main = closure.graphs.emplace_back(graph(0));
    std::vector<bool> trainable(in_.count());
    for (auto&& flag : trainable) flag = in_.flag();
    closure.written = in_.number();
    const Specs specs = variable_specs(main, trainable.size(), closure.written);
    const auto positions = names(specs.size());

    uint64_t bytes = 0;
    for (const TensorSpec& spec : specs) bytes += spec.bytes();
    if (bytes != in_.remaining()) fail("its Variables need {} bytes, but it has {} for them", bytes, in_.remaining());
    for (size_t i = 0; i < specs.size(); ++i) {
      closure.variables.emplace_back(in_.elements(specs[i]), VariableOptions{.trainable = trainable[i]});
    }
    NamedVariables named;
    for (const auto& [name, position] : positions) named.emplace_back(name, closure.variables[position]);
    return GraphFunction(std::make_shared<Function>(std::move(closure)), std::move(named));
  }

 private:
  static Specs variable_specs(const Graph& main, size_t count, size_t written) {
    if (count > main.inputs.size() || written > count || written > main.outputs.size()) {
      fail("a graph of {} inputs and {} outputs cannot read {} Variables and write {}", main.inputs.size(),
           main.outputs.size(), count, written);
    }
    Specs specs = specs_of(main, std::span(main.inputs).last(count));
    require_alike("the graph", "a new value does not fit its Variable",
                  specs_of(main, std::span(main.outputs).last(written)), std::span(specs).first(written));
    return specs;
  }

  std::vector<std::pair<std::string, size_t>> names(size_t variable_count) {
    std::vector<std::pair<std::string, size_t>> positions;
    std::unordered_set<std::string> seen;
    for (size_t left = in_.count(); left > 0; --left) {
      std::string name = in_.text();
      if (!seen.insert(name).second) fail("the name {:?} is given twice", name);
      positions.emplace_back(std::move(name), in_.index("Variable", variable_count));
    }
    return positions;
  }

  Graph graph(size_t depth) {
    if (depth > max_nesting) fail("control flow is nested more than {} deep", max_nesting);
    Graph graph;
    for (size_t left = in_.count(); left > 0; --left) graph.inputs.push_back(define(graph, in_.spec()));
    for (size_t left = in_.count(); left > 0; --left) {
      const TensorSpec spec = in_.spec();
      graph.constants.push_back({define(graph, spec), constant(spec)});
    }
    for (size_t left = in_.count(); left > 0; --left) add_node(graph, depth);
    graph.outputs = uses(graph);
    return graph;
  }

  Value define(Graph& graph, const TensorSpec& spec) {
    total_bytes_ += spec.bytes();
    if (total_bytes_ > max_total_bytes) fail("with {}, the graph's values take more than 2^60 bytes", spec);
    return graph.add_value(spec);
  }

  std::vector<Value> uses(const Graph& graph) {
    std::vector<Value> values;
    for (size_t left = in_.count(); left > 0; --left) values.push_back(in_.index("value", graph.values.size()));
    return values;
  }

  Tensor constant(TensorSpec spec) {
    const AxisSet repeated{in_.number()};
    Shape stored_shape = spec.shape;
    for (int64_t axis = 0; axis < max_ndim; ++axis) {
      if (!repeated.has(axis)) continue;
      if (axis >= spec.ndim()) fail("a constant of {} has no axis {} to repeat along", spec, axis);
      stored_shape[axis] = 1;
    }
    const Tensor stored = in_.elements(TensorSpec::row_major("a constant", stored_shape, spec.dtype, spec.device));
    for (int64_t axis = 0; axis < spec.ndim(); ++axis) {
      spec.strides[axis] = repeated.has(axis) ? 0 : stored.strides()[axis];
    }
    return make_view(stored, spec, 0);
  }

  void add_node(Graph& graph, size_t depth) {
    const std::string name = in_.text();
    const Op* op = find_stored_op(name);
    if (!op) fail("it uses the op {:?}, which only a newer release of Reel may have", name.substr(0, 100));
    const std::vector<Value> inputs = uses(graph);
    Node node{op, attributes(op->attributes, depth), {inputs.begin(), inputs.end()}};
    const Specs outputs = infer_untrusted(*op, specs_of(graph, inputs), node.attrs);
    if (const uint64_t count = in_.number(); count != outputs.size()) {
      fail("{}: it has {} outputs, not {}", name, outputs.size(), count);
    }
    for (const TensorSpec& spec : outputs) node.outputs.push_back(define(graph, spec));
    graph.nodes.push_back(std::move(node));
  }

  Attrs attributes(const AttrLayout& layout, size_t depth) {
    Shape words = layout.defaults ? layout.defaults().integers() : Shape();
    for (const Field& field : layout.fields) read_field(field, words);
    if (layout.graphs == 0) return words;
    std::vector<Graph> bodies;
    for (size_t left = graph_count(layout, words); left > 0; --left) bodies.push_back(graph(depth + 1));
    return {words, std::make_shared<Subgraphs>(std::move(bodies))};
  }

  void read_field(const Field& field, Shape& all_words) {
    int64_t* words = all_words.data() + field.word;
    switch (field.kind) {
      case Field::Kind::integer: words[0] = in_.integer(); break;
      case Field::Kind::flag: words[0] = in_.flag(); break;
      case Field::Kind::real: words[0] = std::bit_cast<int64_t>(in_.real()); break;
      case Field::Kind::dtype: words[0] = static_cast<int64_t>(in_.dtype()); break;
      case Field::Kind::axes: words[0] = static_cast<int64_t>(in_.number()); break;
      case Field::Kind::pair:
        words[0] = in_.integer();
        words[1] = in_.integer();
        break;
      case Field::Kind::list: all_words = in_.integers(); break;
    }
  }

  Decoder in_;
  uint64_t total_bytes_ = 0;
};

}  // namespace
}  // namespace reel::graph

reel::GraphFunction reel::GraphFunction::load(const std::filesystem::path& path) try {
  return graph::Loader(path).function();
} catch (const OutOfMemory& error) {
  throw OutOfMemory(message("load: {}: {}", path.string(), error.what()));
} catch (const Error& error) {
  fail("load: {}: {}", path.string(), error.what());
}
