#include "reel/graph/function.h"

#include "reel/autograd/reach.h"
#include "reel/core/fail.h"
#include "reel/core/holders.h"
#include "reel/core/interceptor.h"
#include "reel/core/log.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/variable_lock.h"
#include "reel/graph/call_op.h"
#include "reel/graph/graph_ops.h"
#include "reel/graph/passes/passes.h"
#include "reel/graph/schedule.h"
#include "reel/graph/working_memory.h"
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
  // Waits for an asynchronous device, which has written no Variable if one of the call's kernels has failed.
  void keep() {
    for (const Variable& variable : pending_) backend_for(variable.device()).synchronize();
    pending_.clear();
  }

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

struct Function::Compiled {
  Compiled(Kernel given, Backend& backend, const Graph& graph)
      : kernel(std::move(given)),
        arena(backend.allocator(), kernel.scratch_bytes),
        inputs(graph.inputs.size()),
        outputs(graph.outputs.size()) {}

  void run() {
    const Storage memory = arena.borrow();
    kernel.run({inputs.data(), outputs.data(), memory.data()});
  }

  Kernel kernel;
  WorkingMemory arena;
  std::vector<const void*> inputs;  // The addresses of the replay that is running.
  std::vector<void*> outputs;
};

// Only one replay at a time can use a kernel, so a Function has as many instances as it has had calls at once.
struct Function::Instance {
  std::atomic<bool> is_busy = true;
  std::optional<uint64_t> generation;  // The plan_generation that it was compiled in.
  std::unique_ptr<Compiled> compiled;  // Null if the graph spans devices.
  Instance* next = nullptr;
};

void Function::GiveBack::operator()(Instance* instance) const {
  instance->is_busy.store(false, std::memory_order_release);
}

std::vector<Tensor> tensors_of(Arguments arguments) {
  std::vector<Tensor> tensors;
  tensors.reserve(arguments.size());
  for (const Tensor* argument : arguments) tensors.push_back(*argument);
  return tensors;
}

Function::Function(Closure closure, Launch launch) : closure_(std::move(closure)), launch_(launch) {
  Graph& graph = closure_.graphs[0];
  graph.values.shrink_to_fit();
  graph.nodes.shrink_to_fit();
  const Specs inputs = specs_of(graph, graph.inputs);
  const Specs outputs = specs_of(graph, graph.outputs);
  argument_specs_.assign(inputs.begin(), inputs.end() - closure_.variables.size() - closure_.captures.size());
  for (const TensorSpec& spec : std::span(outputs).first(outputs.size() - closure_.written)) {
    results_.push_back({spec, spec.hash(), spec.bytes()});
  }
  for (const Variable& variable : closure_.variables) variable_homes_.emplace_back(variable.device(), variable.dtype());
}

Function::~Function() {
  for (Instance* instance = instances_; instance;) delete std::exchange(instance, instance->next);
}

Graph Function::bound() const {
  Graph graph = closure_.graphs[0];
  for (const Tensor& capture : closure_.captures) require_values("trace", capture);
  bind_last_inputs(graph, closure_.captures);
  return graph;
}

Graph Function::optimized() const {
  Graph graph = bound();
  optimize(graph);
  return graph;
}

std::vector<Tensor> Function::call(const std::vector<Tensor>& arguments) {
  InlineVector<const Tensor*, 8> pointers;
  for (const Tensor& argument : arguments) pointers.push_back(&argument);
  Tensors results = call(pointers);
  const Holders::Uncounted uncounted;
  return {std::move_iterator(results.begin()), std::move_iterator(results.end())};
}

Tensors Function::call(Arguments arguments) {
  const bool is_plain = !closure_.initializes_variables && closure_.unreached_results.empty() && !moved_variable();
  return is_plain ? run(arguments) : run_with_bookkeeping(arguments);
}

[[gnu::noinline]] Tensors Function::run_with_bookkeeping(Arguments arguments) {
  if (const Variable* moved = moved_variable()) {
    fail(
        "GraphFunction: a Variable has been moved or converted to {} on {} since the graph was made; trace or load it "
        "again",
        moved->spec(), moved->device());
  }
  NewVariables created(closure_);
  Tensors results = run(arguments);
  created.keep();
  const Holders::Uncounted uncounted;
  for (const size_t i : closure_.unreached_results) results[i] = Reach(false).attach_to(std::move(results[i]));
  return results;
}

[[gnu::flatten]] Tensors Function::run(Arguments arguments) {
  if (Interceptor::any_active() || ops_are_checked()) return dispatch_ops(arguments);
  const Borrowed instance = borrow_instance();
  return instance->compiled ? replay(*instance->compiled, arguments) : dispatch_ops(arguments);
}

[[gnu::noinline]] Tensors Function::dispatch_ops(Arguments arguments) {
  const Holders::Uncounted uncounted;
  // Compiling does not pay for a graph that serves only one call.
  const bool is_kept = !closure_.initializes_variables && std::ranges::none_of(closure_.captures, is_placeholder);
  const bool compiles = is_kept && Interceptor::any_active() && !is_tracing() && !ops_are_checked();
  return as_results(closure_.apply(tensors_of(arguments), function_of(compiles ? outline() : closure_.graphs[0])));
}

const Graph& Function::outline() {
  const std::scoped_lock lock(mutex_);
  if (!outline_) outline_ = std::make_unique<const Graph>(with_compiled_calls(closure_.graphs[0]));
  return *outline_;
}

Function::Borrowed Function::borrow_instance() {
  Instance* idle = instances_.load(std::memory_order_acquire);
  while (idle && idle->is_busy.exchange(true, std::memory_order_acquire)) idle = idle->next;
  Borrowed instance(idle ? idle : add_instance());
  if (const uint64_t generation = plan_generation(); instance->generation != generation) {
    compile_anew(*instance);
    instance->generation = generation;
  }
  return instance;
}

[[gnu::noinline]] Function::Instance* Function::add_instance() {
  auto* const instance = new Instance;
  const std::scoped_lock lock(mutex_);
  instance->next = instances_;
  return instances_ = instance;
}

[[gnu::noinline]] void Function::compile_anew(Instance& instance) const {
  const Holders::Uncounted uncounted;
  const Graph graph = optimized();
  const std::optional<Device> device = device_of(graph);
  if (!device) return logging::debug("a graph runs op by op, since it has tensors on more than one device");
  Backend& backend = backend_for(*device);
  const Overlay overlay{argument_specs_.size(), results_.size(), closure_.written};
  Kernel kernel = compile(graph, overlay);
  if (launch_ == Launch::together && !inspection::wraps_kernels()) {
    kernel = backend.for_replay(std::move(kernel), buffers_of(graph, overlay));
  }
  instance.compiled = std::make_unique<Compiled>(std::move(kernel), backend, graph);
}

Tensors Function::replay(Compiled& compiled, Arguments arguments) const {
  std::vector<Tensor> copies;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& argument = *arguments[i];
    compiled.inputs[i] = require_values("trace", argument);
    // An odd hash belongs to a row-major spec.
    if (argument.node().spec_hash % 2 == 1 || argument.spec().is_contiguous()) continue;
    compiled.inputs[i] = copies.emplace_back(copy_as(argument, argument_specs_[i])).node().data;
  }
  Tensors results;
  for (void** next = compiled.outputs.data(); const Plan::Output& result : results_) {
    *next++ = results.emplace_back(allocate(result.spec, result.spec_hash, result.bytes)).node().data;
  }
  closure_.variables.empty() ? compiled.run() : run_on_variables(compiled);
  return results;
}

[[gnu::noinline]] void Function::run_on_variables(Compiled& compiled) const {
  const std::span<const Variable> written = std::span(closure_.variables).first(closure_.written);
  const std::span<const void*> inputs = std::span(compiled.inputs).last(closure_.variables.size());

  // Holding the tensors that the graph reads stops another thread's write from reusing their memory.
  InlineVector<Tensor, 16> held;
  for (size_t i = written.size(); i < inputs.size(); ++i) {
    inputs[i] = require_values("Variable", held.emplace_back(closure_.variables[i].value()));
  }
  const VariableLock lock(written);
  for (size_t i = 0; i < written.size(); ++i) inputs[i] = compiled.outputs[results_.size() + i] = lock.own_memory(i);
  compiled.run();
}

}  // namespace reel::graph
