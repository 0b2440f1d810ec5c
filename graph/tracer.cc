#include "reel/graph/tracer.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "reel/autograd/reach.h"
#include "reel/core/interceptor.h"
#include "reel/core/lineage.h"
#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/variable_lock.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/replay.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/view.h"

namespace reel::graph {
namespace {

constinit thread_local int tracers = 0;

// Keeps entries in the order of their arrival, and finds them by identity.
template <class Entry>
struct Table {
  Entry* find(const void* id) {
    const auto found = positions.find(id);
    return found == positions.end() ? nullptr : &entries[found->second];
  }
  Entry& add(const void* id, Entry entry) {
    entries.push_back(std::move(entry));
    positions[id] = entries.size() - 1;
    return entries.back();
  }

  std::deque<Entry> entries;
  std::unordered_map<const void*, size_t> positions;
};

struct Capture {
  Tensor tensor;
  Value value;
};

// A Variable's values in the graph. A read returns `current`, and a write replaces it.
struct State {
  Variable variable;
  Value at_entry;
  Value current;
  bool created = false;  // Whether the traced function constructed the Variable.
};

bool mentions(const ModeValues& modes, const Mode& mode) {
  return std::ranges::any_of(modes, [&](const auto& entry) { return entry.first.id() == mode.id(); });
}

// The starting value of a Variable that the function constructed. If the Variable holds a placeholder, the graph writes
// it before any read, so zeros will do.
Tensor value_at_entry(const Variable& created) {
  const Interceptor::Bypass bypass;
  const Tensor initial = created;
  return is_placeholder(initial) ? broadcast_to(zeros({}, initial.dtype(), initial.device()), initial.shape())
                                 : initial;
}

// Records each op as a node instead of passing it on.
class Tracer final : public Interceptor {
 public:
  explicit Tracer(Closure& closure) : closure_(closure) {}

  void run(const FlatFunction& function, std::span<const Tensor> arguments) {
    std::vector<Tensor> placeholders;
    for (const Tensor& argument : arguments) {
      graph.inputs.push_back(
          graph.add_value(TensorSpec::row_major("trace", argument.shape(), argument.dtype(), argument.device())));
      placeholders.push_back(placeholder(graph.inputs.back()));
    }
    struct Attachment {
      explicit Attachment(Tracer& attached) : tracer(attached) {
        tracer.attach();
        ++tracers;
      }
      ~Attachment() {
        --tracers;
        tracer.detach();
      }
      Tracer& tracer;
    } const attachment(*this);
    for (const Tensor& result : function(std::move(placeholders))) {
      if (!Reach::of(result).is_possible()) closure_.unreached_results.push_back(graph.outputs.size());
      graph.outputs.push_back(value_of(result));
    }
  }

  bool passes_ops_on() const override { return false; }

  Tensors intercept(const Call& call) override {
    require_one_device(call);
    Specs specs = call.op.infer(call);
    // Derivative rules look at strides to choose between equal formulas, so a view gets those that it would have.
    if (std::optional<View> view = call.op.view ? call.op.view(call, specs[0].shape) : std::nullopt) {
      specs[0].strides = std::move(view->strides);
    }
    Node node{.op = &call.op, .attrs = call.attrs, .origin = inspection::current_origin()};
    for (const Tensor* input : call.inputs) node.inputs.push_back(value_of(*input));
    Tensors results;
    for (const TensorSpec& spec : specs) {
      results.push_back(placeholder(node.outputs.emplace_back(graph.add_value(spec))));
    }
    graph.nodes.push_back(std::move(node));
    pass_lineage_on(call, results);
    return results;
  }

  Tensor read(const Variable& variable) override {
    Tensor value = placeholder(state_of(variable).current);
    set_lineage(value, lineage_of(variable));
    return value;
  }

  void write(const Variable& variable, const Tensor& value) override { overwrite(state_of(variable), value_of(value)); }

  void create(const Variable& variable, const Tensor& initial) override {
    State& state = state_of(variable);
    state.created = true;
    if (!is_placeholder(initial)) return;
    const std::optional<Graph> recipe = constant_recipe(value_of(initial));
    if (!recipe) return overwrite(state, value_of(initial));
    // The initial value is a constant, such as an optimizer's zeros. Assigning it now lets the Variable survive a first
    // call that fails.
    const Bypass bypass;
    variable.assign(interpret(*recipe, {})[0]);
  }

  int64_t read_mode(const Mode& mode) override {
    const int64_t value = mode.get();
    const int depth = mode.scope_depth();
    const bool is_own_choice = depth > 0 ? depth > outer_scopes_ : mentions(closure_.modes_written, mode);
    if (!is_own_choice && modes_read_.insert(mode.id()).second) closure_.modes_read.emplace_back(mode, value);
    return value;
  }

  void write_mode(const Mode& mode, int64_t value) override {
    mode.set(value);
    closure_.modes_written.emplace_back(mode, value);
  }

  // Turns what nothing outside the graph can refer to any more into constants. This covers a captured tensor with no
  // other handle, unless a tape or a transform has marked it. It also covers a Variable that was a local of the
  // function, which then starts from its initial value in every call.
  void absorb_locals() {
    for (State& state : states.entries) {
      if (!state.created) continue;
      if (state.variable.is_last_handle()) {
        states.positions.erase(state.variable.id());
        graph.constants.push_back({state.at_entry, value_at_entry(state.variable)});
      } else {
        // The Variable is new to an enclosing trace too.
        Interceptor::announce(state.variable, value_at_entry(state.variable));
      }
    }
    for (const auto& [tensor, value] : captures.entries) {
      const detail::TensorNode& node = tensor.node();
      if (is_placeholder(tensor) || !node.is_unique() || !node.marks.empty() || node.companions) continue;
      captures.positions.erase(&tensor.node());
      graph.constants.push_back({value, tensor});
    }
  }

  Graph graph;
  Table<Capture> captures;
  Table<State> states;

 private:
  // Turns a local Variable into a constant at once. A dummy Variable, which the tables do not know, replaces its
  // handle.
  void forget(const Variable& variable) override {
    State* state = states.find(variable.id());
    if (!state || !state->created) return;
    graph.constants.push_back({state->at_entry, value_at_entry(variable)});
    states.positions.erase(variable.id());
    const Bypass bypass;
    *state = {Variable(tensor(0, DType::i64, Device::cpu()))};
  }

  Tensor placeholder(Value value) const {
    Tensor tensor = make_placeholder(graph.values[value]);
    set_mark(tensor, static_cast<int64_t>(value));
    return tensor;
  }

  Value value_of(const Tensor& tensor) {
    if (const std::optional<int64_t> mark = find_mark(tensor)) return static_cast<Value>(*mark);
    if (const Capture* known = captures.find(&tensor.node())) return known->value;
    if (!enclosed_) require_values("trace", tensor);
    return captures.add(&tensor.node(), {tensor, graph.add_value(tensor.spec())}).value;
  }

  // A graph that computes `value` from captured tensors alone, if the last few nodes do so. Looking no further back
  // keeps the time of tracing linear.
  std::optional<Graph> constant_recipe(Value value) const {
    Graph recipe;
    std::unordered_map<Value, Value> renamed;
    const auto rename = [&](Value old) { return renamed[old] = recipe.add_value(graph.values[old]); };
    const auto recent = [](const auto& list) { return list.end() - std::min<ptrdiff_t>(std::ssize(list), 16); };
    for (const Capture& capture : std::vector(recent(captures.entries), captures.entries.end())) {
      if (!is_placeholder(capture.tensor)) recipe.constants.push_back({rename(capture.value), capture.tensor});
    }
    for (Node& node : std::vector(recent(graph.nodes), graph.nodes.end())) {
      if (!std::ranges::all_of(node.inputs, [&](Value input) { return renamed.contains(input); })) continue;
      for (Value& input : node.inputs) input = renamed[input];
      for (Value& output : node.outputs) output = rename(output);
      recipe.nodes.push_back(std::move(node));
    }
    if (!renamed.contains(value)) return std::nullopt;
    recipe.outputs = {renamed[value]};
    prune(recipe);
    return recipe;
  }

  State& state_of(const Variable& variable) {
    if (State* known = states.find(variable.id())) return *known;
    const Value value = graph.add_value(variable.spec());
    return states.add(variable.id(), {variable, value, value});
  }

  void overwrite(State& state, Value value) {
    const Value written = graph.add_value(state.variable.spec());
    graph.nodes.push_back({&overwrite_op, {}, {value, state.current}, {written}});
    state.current = written;
  }

  Closure& closure_;
  std::unordered_set<const void*> modes_read_;
  bool enclosed_ = any_keeps_ops();  // Inside a trace or a vmap, whose placeholders the function may capture.
  int outer_scopes_ = Mode::Scope::open_count();
};

// Lists each Variable and captured tensor that any of the functions uses, with the written Variables first.
void collect(std::deque<Tracer>& traced, Closure& closure) {
  std::unordered_map<const void*, bool> listed;
  for (const bool written : {true, false}) {
    for (Tracer& tracer : traced) {
      for (const State& state : tracer.states.entries) {
        if (!tracer.states.find(state.variable.id()) || (state.current != state.at_entry) != written) continue;
        if (!std::exchange(listed[state.variable.id()], true)) closure.variables.push_back(state.variable);
        closure.initializes_variables = closure.initializes_variables || state.created;
      }
    }
    if (written) closure.written = closure.variables.size();
  }
  for (Tracer& tracer : traced) {
    for (const auto& [tensor, value] : tracer.captures.entries) {
      if (tracer.captures.find(&tensor.node()) && !std::exchange(listed[&tensor.node()], true)) {
        closure.captures.push_back(tensor);
      }
    }
  }
}

Graph close_over(Tracer& tracer, const Closure& closure) {
  Graph& graph = tracer.graph;
  for (size_t i = 0; i < closure.variables.size(); ++i) {
    const State* state = tracer.states.find(closure.variables[i].id());
    graph.inputs.push_back(state ? state->at_entry : graph.add_value(closure.variables[i].spec()));
    if (i < closure.written) graph.outputs.push_back(state ? state->current : graph.inputs.back());
  }
  for (const Tensor& tensor : closure.captures) {
    const Capture* capture = tracer.captures.find(&tensor.node());
    graph.inputs.push_back(capture ? capture->value : graph.add_value(tensor.spec()));
  }
  return std::move(graph);
}

}  // namespace

Closure trace_functions(std::span<const FlatFunction> functions, std::span<const Tensor> arguments) {
  Closure closure;
  std::deque<Tracer> traced;
  for (const FlatFunction& function : functions) traced.emplace_back(closure).run(function, arguments);
  for (Tracer& tracer : traced) tracer.absorb_locals();
  collect(traced, closure);
  for (Tracer& tracer : traced) closure.graphs.push_back(close_over(tracer, closure));
  return closure;
}

std::vector<Tensor> Closure::apply(std::vector<Tensor> arguments, const FlatFunction& run) const {
  const std::span<const Variable> changing = std::span(variables).first(written);
  const std::vector<Tensor> unchanging(variables.begin() + std::ssize(changing), variables.end());
  const VariableLock lock(changing);
  arguments.insert(arguments.end(), changing.begin(), changing.end());
  arguments.insert(arguments.end(), unchanging.begin(), unchanging.end());
  arguments.insert(arguments.end(), captures.begin(), captures.end());
  std::vector<Tensor> results = run(std::move(arguments));
  const size_t kept = results.size() - written;
  for (size_t i = 0; i < written; ++i) variables[i].assign(results[kept + i]);
  results.resize(kept);
  return results;
}

bool is_tracing() { return tracers > 0; }

}  // namespace reel::graph
