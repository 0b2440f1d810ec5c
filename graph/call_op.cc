#include "reel/graph/call_op.h"

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

#include "reel/autograd/recording.h"
#include "reel/graph/function.h"
#include "reel/graph/split_gradient.h"
#include "reel/graph/transformed_graphs.h"

namespace reel::graph {
namespace {

Specs infer(const Call& call);
Tensors run_compiled(const Call& call);
Tensors reverse_rule(Vjp& v);
Tensors batch_rule(const Batch& b);

// No graph that is saved, listed or compiled has this op, because a tracer sees the nodes of its graph instead.
constinit const Op call_op{
    .name = "call",
    .arity = Arity::at_least(1),
    .infer = infer,
    .keep = keep::everything,
    .joint_vjp = reverse_rule,
    .decompose = run_compiled,
    .batch = batch_rule,
};

// What has been derived from a graph, for the most recently used choices of its inputs and outputs.
template <class Derived>
class Variants {
 public:
  struct Key {
    Places places;
    int64_t examples = 0;
    bool operator==(const Key&) const = default;
  };

  std::shared_ptr<const Derived> get(const Key& key, const auto& derive) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = std::ranges::find(kept_, key, &Entry::first); found != kept_.end()) {
      kept_.splice(kept_.begin(), kept_, found);
    } else {
      kept_.emplace_front(key, derive());
      if (kept_.size() > most_kept) kept_.pop_back();
    }
    return kept_.front().second;
  }

 private:
  using Entry = std::pair<Key, std::shared_ptr<const Derived>>;
  static constexpr size_t most_kept = 32;

  std::mutex mutex_;
  std::list<Entry> kept_;
};

struct Taped;
struct WithTangents;

// The attribute of a call op.
class Callee final : public AttrObject,
                     public RunsForTape,
                     public RunsWithTangents,
                     public std::enable_shared_from_this<Callee> {
 public:
  // Saved values are at new addresses in each call, so a CUDA graph would have to copy them all.
  explicit Callee(Graph graph) : function_(closure_of(std::move(graph)), Launch::one_by_one) {}

  const Graph& graph() const { return function_.closure().graphs[0]; }

  // Runs the graph through whatever interceptors are active.
  Tensors operator()(Arguments inputs) const {
    if (!Interceptor::any_active()) return function_.call(inputs);
    if (is_tracing() || inputs.empty()) return as_results(interpret(graph(), tensors_of(inputs)));
    return dispatch(Call{call_op, inputs, Attrs({}, shared_from_this())});
  }

  Result run_for_tape(const Call& call, const Places& tracked) const override;
  detail::Duals run_with_tangents(const Call& call, const Tensors& tangents) const override;
  Tensors run_batch(const Batch& b) const;

 private:
  static Closure closure_of(Graph graph) {
    Closure closure;
    closure.graphs.push_back(std::move(graph));
    return closure;
  }

  mutable Function function_;
  mutable Variants<Taped> taped_;
  mutable Variants<WithTangents> with_tangents_;
  mutable Variants<Callee> batched_;
};

std::shared_ptr<const Callee> callee_of(Graph graph) { return std::make_shared<const Callee>(std::move(graph)); }

InlineVector<const Tensor*, 8> pointers_to(std::span<const Tensor> tensors) {
  InlineVector<const Tensor*, 8> pointers;
  for (const Tensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

// The forward graph for one set of tracked inputs, and the backward graphs that go with it.
struct Taped final : ManyOps {
  struct Backward {
    explicit Backward(BackwardGraph derived)
        : callee(callee_of(std::move(derived.graph))),
          takes(std::move(derived.takes)),
          reached(std::move(derived.reached)) {}

    std::shared_ptr<const Callee> callee;
    Places takes;
    std::vector<Reached> reached;
  };

  Taped(const Graph& graph, const Places& tracked)
      : tracked_inputs(tracked), forward(callee_of(forward_graph(graph, tracked))) {
    result_count = graph.outputs.size();
    tracked_outputs = dependent_outputs(forward->graph(), tracked);
    const std::vector<size_t> uses = count_uses(graph);
    for (size_t i = 0; i < result_count; ++i) {
      if (tracked_outputs[i] && uses[graph.outputs[i]] > 1) reused_results.push_back(i);
    }
  }

  Places outputs_computed_from(const Places& chosen) const override {
    return dependent_outputs(forward->graph(), by_position(chosen));
  }

  // Spreads flags for the recorded call's inputs over the graph's inputs and results.
  Places by_position(Places chosen) const {
    const size_t inputs = tracked_inputs.size();
    const Places of_reused(chosen.begin() + static_cast<ptrdiff_t>(inputs), chosen.end());
    chosen.resize(inputs);
    chosen.resize(inputs + result_count);
    for (size_t i = 0; i < of_reused.size(); ++i) chosen[inputs + reused_results[i]] = of_reused[i];
    return chosen;
  }

  Tensors pull_back(const Vjp& v) const {
    Places seeded(v.output_count()), wanted(v.input_count());
    for (size_t i = 0; i < seeded.size(); ++i) seeded[i] = v.grad(i).defined();
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = v.wants(i);
    Places both = seeded;
    both.insert(both.end(), wanted.begin(), wanted.end());
    const std::shared_ptr<const Backward> backward = backward_graphs.get({std::move(both)}, [&] {
      return std::make_shared<const Backward>(
          backward_graph(forward->graph(), tracked_inputs, seeded, by_position(wanted)));
    });

    InlineVector<const Tensor*, 8> inputs;
    auto takes = backward->takes.begin();
    const auto offer = [&](const Tensor& tensor) {
      if (*takes++) inputs.push_back(&tensor);
    };
    for (size_t i = 0; i < tracked_inputs.size(); ++i) offer(v.input(i));
    for (size_t i = 0; i < seeded.size(); ++i) {
      if (seeded[i]) offer(v.grad(i));
    }
    for (size_t i = 0; i < seeded.size(); ++i) offer(v.output(i));
    Tensors found = (*backward->callee)(inputs);

    Tensors gradients(wanted.size());
    Tensor* next = found.begin();
    auto reached = backward->reached.begin();
    for (size_t i = 0; i < wanted.size(); ++i) {
      const Reached how = wanted[i] ? *reached++ : Reached::never;
      if (how != Reached::never) gradients[i] = std::move(*next++);
      if (how == Reached::by_flag) gradients[i] = Reach(std::move(*next++)).attach_to(std::move(gradients[i]));
    }
    return gradients;
  }

  Places tracked_inputs;
  std::shared_ptr<const Callee> forward;
  mutable Variants<Backward> backward_graphs;
};

// Takes the inputs and then their tangents to the outputs and then their tangents.
struct WithTangents {
  std::shared_ptr<const Callee> callee;
  Places outputs;  // Those that have a tangent.
};

RunsForTape::Result Callee::run_for_tape(const Call& call, const Places& tracked) const {
  const auto taped = taped_.get({tracked}, [&] { return std::make_shared<const Taped>(graph(), tracked); });
  return {taped, (*taped->forward)(call.inputs)};
}

detail::Duals Callee::run_with_tangents(const Call& call, const Tensors& tangents) const {
  const Places given = places_of(tangents);
  const std::vector<Tensor> inputs = joined({inputs_of(call), packed(given, tangents)});
  const auto derived = with_tangents_.get({given}, [&] {
    Places outputs;
    const auto push = [&](const std::vector<Tensor>& all) {
      const std::span<const Tensor> values = std::span(all).first(given.size());
      const detail::Duals duals =
          push_through(graph(), joined({values}), unpacked(given, std::span(all).subspan(given.size())), {});
      outputs = places_of(duals.tangents);
      return joined({duals.values, packed(outputs, duals.tangents)});
    };
    const std::shared_ptr<const Callee> callee = callee_of(pure_graph(push, specs_of(inputs)));
    return std::make_shared<const WithTangents>(WithTangents{callee, outputs});
  });
  const Tensors found = (*derived->callee)(pointers_to(inputs));
  const size_t count = derived->outputs.size();
  return {joined({std::span(found).first(count)}), unpacked(derived->outputs, std::span(found).subspan(count))};
}

Tensors Callee::run_batch(const Batch& b) const {
  Places batched(b.inputs.size());
  for (size_t i = 0; i < batched.size(); ++i) batched[i] = b.has(i);
  const auto mapped = [&](std::vector<Tensor> inputs) {
    return map_examples(function_of(graph()), {std::move(inputs), batched}, b.size).tensors;
  };
  const auto derived =
      batched_.get({batched, b.size}, [&] { return callee_of(pure_graph(mapped, specs_of(b.inputs))); });
  return (*derived)(pointers_to(b.inputs));
}

Specs infer(const Call& call) {
  const Graph& graph = call.attrs.object<Callee>().graph();
  return specs_of(graph, graph.outputs);
}

Tensors run_compiled(const Call& call) { return call.attrs.object<Callee>()(call.inputs); }

Tensors reverse_rule(Vjp& v) { return v.attrs().object<Taped>().pull_back(v); }

Tensors batch_rule(const Batch& b) { return b.call.attrs.object<Callee>().run_batch(b); }

}  // namespace

Node call_of(Graph body) { return {&call_op, Attrs({}, callee_of(std::move(body)))}; }

}  // namespace reel::graph
