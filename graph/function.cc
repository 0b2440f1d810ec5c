#include "reel/graph/function.h"

#include "reel/autograd/reach.h"
#include "reel/core/allocator.h"
#include "reel/core/fail.h"
#include "reel/core/holders.h"
#include "reel/core/interceptor.h"
#include "reel/core/log.h"
#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/variable_lock.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/schedule.h"
#include "reel/ops/creation.h"

namespace reel::graph {
namespace {

// Gives memory to the Variables whose initial values the call will compute. If the call fails, they become placeholders
// again, so that using one is an error instead of reading zeros.
class NewVariables {
 public:
  // Delegating to the default constructor makes the destructor run even if memory runs out halfway.
  explicit NewVariables(const Closure& closure) : NewVariables() {
    if (!closure.initializes_variables || is_tracing()) return;
    const Interceptor::Bypass bypass;
    for (const Variable& variable : std::span(closure.variables).first(closure.written)) {
      if (is_placeholder(variable))
        pending_.emplace_back(variable).assign(zeros(variable.shape(), variable.dtype(), variable.device()));
    }
  }
  ~NewVariables() {
    const VariableLock lock(pending_);
    for (size_t i = 0; i < pending_.size(); ++i) lock.replace(i, make_placeholder(pending_[i].spec()));
  }
  void keep() { pending_.clear(); }

 private:
  NewVariables() = default;

  std::vector<Variable> pending_;
};

// Describes each input and output of the graph for Backend::for_replay.
std::vector<GraphBuffer> buffers_of(const Graph& graph, const Overlay& overlay) {
  std::vector<GraphBuffer> buffers;
  const std::vector<size_t> uses = count_uses(graph);
  for (const Value input : graph.inputs) {
    const bool touched = uses[input] > 0 || (buffers.size() >= overlay.first_input &&
                                             buffers.size() < overlay.first_input + overlay.count);
    buffers.push_back({touched ? graph.values[input].bytes() : 0, buffers.size()});
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const std::optional<size_t> under = overlay.input_under(i);
    (under ? buffers[*under] : buffers.emplace_back(graph.values[graph.outputs[i]].bytes())).output = i;
  }
  return buffers;
}

}  // namespace

Function::Function(Closure closure, Launch launch) : closure_(std::move(closure)), launch_(launch) {
  const Graph& graph = closure_.graphs[0];
  const Specs inputs = specs_of(graph, graph.inputs);
  const Specs outputs = specs_of(graph, graph.outputs);
  argument_specs_.assign(inputs.begin(), inputs.end() - closure_.variables.size() - closure_.captures.size());
  result_specs_.assign(outputs.begin(), outputs.end() - closure_.written);
  for (const Variable& variable : closure_.variables) variable_devices_.push_back(variable.device());
}

Graph Function::bound() const {
  Graph graph = closure_.graphs[0];
  for (const Tensor& capture : closure_.captures) require_values("trace", capture);
  bind_last_inputs(graph, closure_.captures);
  return graph;
}

const Graph& Function::optimized() {
  const std::scoped_lock lock(mutex_);
  if (!optimized_) {
    Graph graph = bound();
    optimize(graph);
    device_ = device_of(graph);
    if (!device_) logging::debug("a graph runs op by op, since it has tensors on more than one device");
    optimized_ = std::make_unique<const Graph>(std::move(graph));
  }
  return *optimized_;
}

const Variable* Function::moved_variable() const {
  for (size_t i = 0; i < variable_devices_.size(); ++i) {
    if (closure_.variables[i].device() != variable_devices_[i]) return &closure_.variables[i];
  }
  return nullptr;
}

const std::pair<Mode, int64_t>* Function::changed_mode() const {
  for (const auto& read : closure_.modes_read) {
    if (read.first.get() != read.second) return &read;
  }
  return nullptr;
}

std::vector<Tensor> Function::call(const std::vector<Tensor>& arguments) {
  if (const Variable* moved = moved_variable()) {
    fail("GraphFunction: a Variable of {} has moved to {} since the graph was made; trace or load it again",
         moved->spec(), moved->device());
  }
  NewVariables created(closure_);
  const auto op_by_op = [&](const std::vector<Tensor>& inputs) { return interpret(closure_.graphs[0], inputs); };
  const Holders::Uncounted uncounted;
  const bool shows_ops = inspection::op_checker() || Interceptor::any_active();
  std::unique_ptr<Instance> instance = shows_ops ? nullptr : borrow_instance();
  std::vector<Tensor> results = instance ? replay(std::move(instance), arguments) : closure_.apply(arguments, op_by_op);
  created.keep();
  for (const size_t i : closure_.unreached_results) results[i] = Reach(false).attach_to(std::move(results[i]));
  return results;
}

std::unique_ptr<Function::Instance> Function::borrow_instance() {
  const uint64_t generation = plan_generation();
  for (const std::scoped_lock lock(mutex_); !idle_.empty();) {
    std::unique_ptr<Instance> instance = std::move(idle_.back());
    idle_.pop_back();
    if (instance->generation == generation) return instance;
  }
  const Graph& graph = optimized();
  if (!device_) return nullptr;
  Backend& backend = backend_for(*device_);
  const Overlay overlay{argument_specs_.size(), result_specs_.size(), closure_.written};
  Kernel kernel = compile(graph, overlay);
  if (launch_ == Launch::together && !inspection::wraps_kernels()) {
    kernel = backend.for_replay(std::move(kernel), buffers_of(graph, overlay));
  }
  Storage arena = backend.allocator().allocate(std::max<size_t>(kernel.scratch_bytes, 1));
  const std::scoped_lock lock(mutex_);
  idle_.reserve(++instances_);
  return std::make_unique<Instance>(Instance{std::move(kernel), std::move(arena), generation});
}

std::vector<Tensor> Function::replay(std::unique_ptr<Instance> instance, const std::vector<Tensor>& arguments) {
  const std::span<const Variable> written = std::span(closure_.variables).first(closure_.written);
  const size_t first_variable = arguments.size();

  // Holding the tensors that the graph reads stops another thread's write from reusing their memory.
  InlineVector<Tensor, 16> held;
  InlineVector<const void*, 32> inputs(first_variable + closure_.variables.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    inputs[i] = require_values("trace", arguments[i]);
    if (!arguments[i].spec().is_contiguous()) {
      inputs[i] = held.emplace_back(copy_as(arguments[i], argument_specs_[i])).node().data;
    }
  }
  for (size_t i = written.size(); i < closure_.variables.size(); ++i) {
    inputs[first_variable + i] = require_values("Variable", held.emplace_back(closure_.variables[i].value()));
  }
  std::vector<Tensor> results;
  results.reserve(result_specs_.size());
  InlineVector<void*, 32> outputs;
  for (const TensorSpec& spec : result_specs_) outputs.push_back(results.emplace_back(allocate(spec)).node().data);
  {
    const VariableLock lock(written);
    for (size_t i = 0; i < written.size(); ++i) {
      inputs[first_variable + i] = outputs.emplace_back(lock.own_memory(i));
    }
    instance->kernel.run({inputs.data(), outputs.data(), instance->arena.data()});
  }

  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(instance));
  return results;
}

}  // namespace reel::graph
