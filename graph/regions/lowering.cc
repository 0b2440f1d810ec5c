// The memory of a graph's values, and the statements that are nests, views or calls.

#include "reel/graph/regions/lowering.h"

#include <algorithm>
#include <set>

#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/regions/terms.h"
#include "reel/graph/schedule.h"
#include "reel/ops/internal/bad_index.h"
#include "reel/ops/internal/primitives.h"

namespace reel::graph {
namespace {

using code::Array;
using code::BufferId;

// The buffers that a nest reads only at the very places where it writes `written`.
std::vector<BufferId> read_in_step(const code::Nest& nest, const Array& written) {
  std::vector<BufferId> in_step, others;
  for (const code::Term& term : nest.terms) {
    if (term.kind != code::Term::Kind::load) continue;
    const Array& read = term.array;
    const bool agrees = read.strides == written.strides && read.item_bytes() == written.item_bytes() &&
                        read.first.offset == written.first.offset && read.first.steps == written.first.steps;
    (agrees ? in_step : others).push_back(read.first.buffer);
  }
  std::erase_if(in_step, [&](BufferId buffer) { return std::ranges::count(others, buffer) > 0; });
  return in_step;
}

// Lays out a value so that a nest which takes its axes in `order` goes through it from start to end.
void follow(TensorSpec& spec, const IndexMap& map, const Shape& order) {
  Shape axes;
  for (const int64_t outer : order) {
    const AxisMap* found = std::ranges::find(map, AxisMap{outer, 1});
    if (found != map.end()) axes.push_back(found - map.begin());
  }
  if (std::ranges::is_sorted(axes)) return;
  for (int64_t axis = 0; axis < spec.ndim(); ++axis) {
    if (spec.shape[axis] == 1) axes.insert(axes.begin(), axis);
  }
  spec.lay_out(axes);
}

// Takes the indexed axis out of an array, and returns the lookup that stands for it.
code::Lookup take_axis(Array& array, const TensorSpec& spec, const Node& node, const Array& indices) {
  const auto attrs = node.attrs.as<GatherAttrs>();
  return {indices, std::exchange(array.strides[attrs.axis], 0), spec.shape[attrs.axis], !attrs.labels,
          [=, name = node.op->name](int64_t index) { throw_bad_index(name, index, attrs, spec); }};
}

}  // namespace

Lowering::Lowering(code::Builder& builder, const Graph& graph, std::span<const Array> inputs,
                   std::vector<Array> destinations, bool is_outermost)
    : builder_(builder),
      graph_(graph),
      statements_(plan_statements(graph)),
      destinations_(std::move(destinations)),
      is_outermost_(is_outermost),
      arrays_(graph.values.size()),
      last_read_(graph.values.size()) {
  for (size_t i = 0; i < statements_.size(); ++i) {
    for (const Value value : statements_[i].reads) last_read_[value] = i + 1;
  }
  for (const Value output : graph.outputs) last_read_[output] = statements_.size() + 1;
  for (size_t i = 0; i < inputs.size(); ++i) bind(graph.inputs[i], inputs[i]);
  for (const auto& [value, tensor] : graph.constants) {
    bind(value, {{builder.add_constant(tensor)}, tensor.dtype(), tensor.strides()});
  }
  for (const Array& destination : destinations_) donate(destination.first.buffer);
  find_hints();
}

void Lowering::find_hints() {
  for (size_t i = 0; i < graph_.outputs.size(); ++i) hints_.try_emplace(graph_.outputs[i], i);
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    const auto updated = node->op == &prim::reshape ? std::vector<std::optional<size_t>>{0} : updated_inputs(*node);
    for (size_t i = 0; i < updated.size(); ++i) {
      const auto hint = hints_.find(node->outputs[i]);
      if (hint != hints_.end() && updated[i]) hints_.try_emplace(node->inputs[*updated[i]], hint->second);
    }
  }
}

bool Lowering::run() {
  for (const Statement& statement : statements_) {
    ++now_;
    const Node& node = *statement.roots[0];
    if (!statement.role && !lower_nest(statement)) return false;
    if (statement.role == Role::alias) lower_alias(node);
    if (statement.role == Role::gather) lower_gather(node);
    if (statement.role == Role::scatter) lower_scatter(node);
    if (statement.role == Role::triangular) lower_triangular(node);
    if (statement.role == Role::control) node.op == &cond_op ? lower_cond(node) : lower_loop(node);
    if (statement.role == Role::kernel) lower_kernel(node);

    for (const Value value : statement.reads) touched_.push_back(arrays_[value].first.buffer);
    for (const BufferId buffer : std::exchange(touched_, {})) {
      BufferUse& use = buffers_[buffer];
      if (use.busy_until <= now_ && std::exchange(use.is_own, false)) builder_.release(buffer);
    }
  }
  ++now_;
  deliver_outputs();
  for (const auto& [buffer, use] : buffers_) {
    if (use.is_own) builder_.release(buffer);
  }
  return true;
}

// An output that lies in another's destination is first moved out of the way.
void Lowering::deliver_outputs() {
  std::vector<std::pair<size_t, Array>> waiting;
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    const Value value = graph_.outputs[i];
    TensorSpec wanted = spec_of(value);
    wanted.strides = destinations_[i].strides;
    if (arrays_[value].first == destinations_[i].first && wanted.same_layout(spec_of(value))) continue;
    waiting.emplace_back(i, arrays_[value]);
    BufferUse& use = buffers_[destinations_[i].first.buffer];
    use.first_write = std::min(use.first_write, now_);
    touched_.push_back(destinations_[i].first.buffer);
  }
  const std::set<BufferId> overwritten(touched_.begin(), touched_.end());
  for (auto& [output, source] : waiting) {
    if (overwritten.contains(source.first.buffer)) source = copied(graph_.outputs[output]);
  }
  for (const auto& [output, source] : waiting) {
    copy(source, destinations_[output], graph_.values[graph_.outputs[output]].shape);
  }
}

bool Lowering::may_overwrite(size_t output, BufferId input) const {
  const BufferUse& written = buffers_.at(destinations_[output].first.buffer);
  const size_t last_read = buffers_.at(input).busy_until;
  return last_read < written.first_write ||
         (last_read == written.first_write && std::ranges::count(written.in_step, input) > 0);
}

TensorSpec Lowering::spec_of(Value value) const {
  TensorSpec spec = graph_.values[value];
  spec.strides = arrays_[value].strides;
  return spec;
}

TensorSpec Lowering::row_major(Value value) const {
  TensorSpec spec = graph_.values[value];
  spec.lay_out_row_major();
  return spec;
}

// Whether the present statement may change the array.
bool Lowering::is_free(const Array& array) const {
  const BufferUse& use = buffers_.at(array.first.buffer);
  return use.is_writable && use.busy_until <= now_;
}

void Lowering::bind(Value value, const Array& array) {
  arrays_[value] = array;
  size_t& busy_until = buffers_[array.first.buffer].busy_until;
  busy_until = std::max({busy_until, last_read_[value], now_});
}

Array Lowering::temporary(const TensorSpec& spec) {
  const BufferId buffer = touched_.emplace_back(builder_.allocate(spec.bytes()));
  buffers_[buffer] = {.busy_until = now_, .is_writable = true, .is_own = true};
  return {{buffer}, spec.dtype, spec.strides};
}

// Finds memory for a result of the present statement: the destination that it is bound for, if that is vacant. If the
// statement itself still reads that memory, `may_share` decides.
Array Lowering::place(Value value, const TensorSpec& spec, const std::function<bool(const Array&)>& may_share) {
  if (const auto hint = hints_.find(value); hint != hints_.end()) {
    Array& destination = destinations_[hint->second];
    const Array there{destination.first, spec.dtype, spec.strides};
    BufferUse& use = buffers_[there.first.buffer];
    const bool is_vacant = use.busy_until < now_ || (use.busy_until == now_ && may_share && may_share(there));
    const bool is_output = graph_.outputs[hint->second] == value;
    if (is_vacant && (spec.is_contiguous() || (is_outermost_ && is_output))) {
      if (is_output) destination = there;
      use.first_write = std::min(use.first_write, now_);
      bind(value, there);
      return there;
    }
  }
  bind(value, temporary(spec));
  return arrays_[value];
}

void Lowering::copy(const Array& from, const Array& to, const Shape& shape) {
  const int64_t size = code::size_of(shape);
  if (size == 0) return;
  if (size > small_size || !code::has_registers(from.dtype)) {
    const Device device = graph_.values[graph_.outputs[0]].device;
    return builder_.call(copy_step({shape, from.strides, from.dtype, device}, {shape, to.strides, to.dtype, device}),
                         {&from.first, 1}, {&to.first, 1});
  }
  code::Nest nest{shape};
  nest.results.push_back({nest.add_load(from), to});
  code::emit(builder_, std::move(nest));
}

// A row-major copy of a value, which lasts for the present statement unless a value is bound to it.
Array Lowering::copied(Value value) {
  const Array array = temporary(row_major(value));
  copy(arrays_[value], array, graph_.values[value].shape);
  return array;
}

// Binds `after` to row-major memory that holds `before`, and that the node may change. Returns that memory in
// the shape of `before`, which a branch may reshape.
Array Lowering::updatable(const Node& node, Value before, Value after) {
  Array source = arrays_[before];
  const TensorSpec spec = row_major(before);
  const auto shares_buffer = [&](Value input) { return arrays_[input].first.buffer == source.first.buffer; };
  const bool is_alone = spec_of(before).is_contiguous() && std::ranges::count_if(node.inputs, shares_buffer) == 1;
  if (is_alone && is_free(source)) {
    bind(after, {source.first, spec.dtype, row_major(after).strides});
    return source;
  }
  const Array target{place(after).first, spec.dtype, spec.strides};
  const auto copy_all = [&] { copy(source, target, spec.shape); };
  BufferUse& use = buffers_[target.first.buffer];
  if (is_outermost_ && is_alone && use.first_write == now_ && source.first.offset == 0 && !code::is_tiny(spec.shape)) {
    // The caller may put the output over the input, and then there is nothing to copy.
    use.in_step = {source.first.buffer};
    builder_.branch(builder_.differ(source.first, target.first), copy_all, [] {});
  } else {
    copy_all();
  }
  return target;
}

bool Lowering::lower_nest(const Statement& statement) {
  code::Nest nest = nest_for(graph_, statement, arrays_);
  if (is_outermost_ && code::reads_across_rows(nest)) return false;
  const Shape order = code::memory_order(nest);
  for (size_t i = 0; i < statement.roots.size(); ++i) {
    code::Result& result = nest.results[i];
    const Value value = statement.roots[i]->outputs[0];
    const IndexMap map =
        result.reduces() ? Reduction(graph_, *statement.roots[i]).result_map() : identity_map(nest.shape);
    const auto in_step = [&](const Array& array) {
      return result.reduces() ? std::vector<BufferId>()
                              : read_in_step(nest, seen_through(array, map, nest.shape.ndim()));
    };
    TensorSpec spec = row_major(value);
    if (spec.size() > small_size) follow(spec, map, order);
    const Array array = place(
        value, spec, [&](const Array& there) { return std::ranges::count(in_step(there), there.first.buffer) > 0; });
    if (BufferUse& use = buffers_[array.first.buffer]; use.first_write == now_) use.in_step = in_step(array);
    result.array = seen_through(array, map, nest.shape.ndim());
  }
  code::emit(builder_, std::move(nest));
  return true;
}

void Lowering::lower_alias(const Node& node) {
  const TensorSpec& result = graph_.values[node.outputs[0]];
  Array source = arrays_[node.inputs[0]];
  const auto find_view = [&] {
    TensorSpec spec = graph_.values[node.inputs[0]];
    spec.strides = source.strides;
    return with_call(*node.op, Tensors{make_placeholder(spec)}, node.attrs,
                     [&](const Call& call) { return call.op.view(call, result.shape); });
  };
  std::optional<View> view = find_view();
  if (!view) {
    source = copied(node.inputs[0]);
    view = find_view();
  }
  const int64_t offset = result.size() == 0 ? 0 : view->offset * source.item_bytes();
  bind(node.outputs[0], {source.first.plus(offset), source.dtype, view->strides});
}

void Lowering::lower_gather(const Node& node) {
  code::Nest nest{graph_.values[node.outputs[0]].shape};
  code::Term& load = nest.terms[nest.add_load(arrays_[node.inputs[0]])];
  load.lookup = take_axis(load.array, graph_.values[node.inputs[0]], node, arrays_[node.inputs[1]]);
  nest.results.push_back({0, place(node.outputs[0])});
  code::emit(builder_, std::move(nest));
}

void Lowering::lower_scatter(const Node& node) {
  const Value before = node.inputs[0], after = node.outputs[0];
  for (const Value operand : {node.inputs[1], node.inputs[2]}) {
    if (operand != before && arrays_[operand].first.buffer == arrays_[before].first.buffer)
      bind(operand, copied(operand));
  }
  Array target = updatable(node, before, after);
  code::Nest nest{graph_.values[node.inputs[1]].shape};
  size_t update = nest.add_load(arrays_[node.inputs[2]]);
  if (nest.terms[update].dtype != target.dtype) {
    update = nest.add({code::Term::Kind::apply, target.dtype, {update}, &prim::astype});
  }
  code::Lookup lookup = take_axis(target, graph_.values[after], node, arrays_[node.inputs[1]]);
  const Op* combine = node.op == &prim::scatter ? nullptr : node.op == &prim::scatter_add ? &prim::add : &prim::maximum;
  nest.results.push_back({update, target, combine, std::move(lookup)});
  code::emit(builder_, std::move(nest));
}

// Calls the op's kernel. If it has none, the node is compiled as a graph of its own.
void Lowering::lower_kernel(const Node& node) {
  Tensors operands;
  for (const Value input : node.inputs) operands.push_back(make_placeholder(spec_of(input)));
  Plan plan = is_control_flow(*node.op) ? Plan() : with_call(*node.op, operands, node.attrs, make_plan);
  const bool has_kernel = plan.kernel.run != nullptr;
  std::vector<code::Pointer> inputs, outputs;
  Graph alone{.nodes = {{node.op, node.attrs}}};
  for (const Value input : node.inputs) {
    inputs.push_back((has_kernel || spec_of(input).is_contiguous() ? arrays_[input] : copied(input)).first);
    alone.nodes[0].inputs.push_back(alone.inputs.emplace_back(alone.add_value(graph_.values[input])));
  }
  for (const Value output : node.outputs) {
    outputs.push_back(place(output, has_kernel ? plan.outputs[outputs.size()].spec : row_major(output)).first);
    alone.nodes[0].outputs.push_back(alone.outputs.emplace_back(alone.add_value(graph_.values[output])));
  }
  if (!has_kernel) {
    fuse(alone);
    plan.kernel = compile(alone);
  }
  builder_.call(std::move(plan.kernel), inputs, outputs);
}

}  // namespace reel::graph
