// The gradient of sweeps. They run again. Then each sweep, from the last to the first, has an adjoint sweep that
// carries the gradients of its carries. The last adjoint sweep also adds up the gradients of the invariants.

#include <algorithm>
#include <functional>

#include "reel/graph/saved_reads.h"
#include "reel/graph/sweeps.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"

namespace reel::graph {
namespace {

using Span = std::span<const Tensor>;

// One iteration of all the sweeps: a graph from the op's inputs to all the new carries.
Graph whole_iteration(const Sweeps& sweeps, Span inputs) {
  if (sweeps.size() == 1) return sweeps.graphs[0];
  const auto iterate = [&](const std::vector<Tensor>& state) {
    std::vector<Tensor> carries;
    for (size_t sweep = 0; sweep < sweeps.size(); ++sweep) {
      carries = joined({interpret(sweeps.graphs[sweep], sweeps.seen_by(sweep, state)), carries});
    }
    return carries;
  };
  Closure closure = trace_function(iterate, inputs);
  bind_last_inputs(closure.graphs[0], closure.captures);
  return std::move(closure.graphs[0]);
}

// For each input, whether the outputs' gradients can reach it in any number of iterations.
std::vector<bool> reachable_inputs(const Vjp& v, const Graph& iteration) {
  std::vector<bool> inputs(v.input_count()), reached(iteration.values.size());
  for (size_t i = 0; i < v.output_count(); ++i) inputs[i] = v.grad(i).defined();
  const auto passes_on = [&](Value value) { return reached[value] && is_floating(iteration.values[value].dtype); };
  for (std::vector<bool> before; before != inputs;) {
    before = inputs;
    for (size_t i = 0; i < iteration.outputs.size(); ++i) {
      if (inputs[i]) reached[iteration.outputs[i]] = true;
    }
    for (auto node = iteration.nodes.rbegin(); node != iteration.nodes.rend(); ++node) {
      if (std::ranges::none_of(node->outputs, passes_on)) continue;
      for (size_t i = 0; i < node->inputs.size(); ++i) {
        if (node->op->has_derivative(i)) reached[node->inputs[i]] = true;
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i] || passes_on(iteration.inputs[i]);
  }
  return inputs;
}

// The state of the new sweeps starts with three lists: the op's inputs, their gradients, and flags. If an iteration has
// control flow, only the run can tell whether it reaches an invariant, and the invariant's flag records that.
class Adjoints {
 public:
  explicit Adjoints(const Vjp& v)
      : sweeps_(subgraphs_of(v.attrs())),
        count_(v.input_count()),
        state_(inputs_of(v)),
        carried_(sweeps_.carried()),
        iteration_(whole_iteration(sweeps_, state_)) {
    const std::vector<bool> reachable = reachable_inputs(v, iteration_);
    const bool branches = std::ranges::any_of(iteration_.nodes, [](const Node& n) { return is_control_flow(*n.op); });
    state_.resize(3 * count_);
    for (size_t sweep = sweeps_.size(); sweep-- > 0;) {
      std::vector<size_t>& own = carried_.emplace_back();
      std::vector<size_t>& inputs = wanted_.emplace_back();
      for (size_t i = sweeps_.begin(sweep); i < (sweep == 0 ? count_ : sweeps_.end(sweep)); ++i) {
        if (!reachable[i] || (is_invariant(i) && !v.wants(i))) continue;
        inputs.push_back(i);
        const bool is_given = i < v.output_count() && v.grad(i).defined();
        state_[own.emplace_back(gradient(i))] = is_given ? v.grad(i) : zeros_like(v.input(i));
        if (branches && is_invariant(i)) {
          state_[own.emplace_back(flag(i))] = zeros({}, DType::boolean, v.input(i).device());
        }
      }
    }
    if (&v.op() == &while_op) save_reads(SavedReads(sweeps_.graphs[0], LoopLists(while_op, v.attrs())));
  }

  Tensors run() const {
    const std::vector<Tensor> found =
        traced_sweeps(state_, carried_, [&](size_t sweep, const std::vector<Tensor>& now) {
          return sweep < sweeps_.size() ? repeat_step(sweep, now) : adjoint_step(sweep - sweeps_.size(), now);
        });
    Tensors gradients = as_results(Span(found).subspan(gradient(0), count_));
    for (size_t i = sweeps_.carry_count(); i < count_; ++i) {
      const Reach reach(found[flag(i)].defined() ? found[flag(i)] : state_[sweeps_.begin(0)]);
      if (gradients[i].defined()) gradients[i] = reach.attach_to(std::move(gradients[i]));
    }
    return gradients;
  }

 private:
  bool is_invariant(size_t input) const { return input >= sweeps_.carry_count(); }

  // Positions in the state.
  size_t gradient(size_t input) const { return count_ + input; }
  size_t flag(size_t input) const { return 2 * count_ + input; }
  size_t recorded(size_t read) const { return 3 * count_ + read; }
  size_t recalled(size_t read) const { return recorded(read_count_ + read); }

  // Makes the loop carry what it has read of its large carries, so that those need not be saved. The adjoint sweep
  // finds an iteration's reads on entering the next iteration, which it has visited just before. So it carries them for
  // one step. To start with the reads of the last iteration, it needs one more run of the loop.
  void save_reads(const SavedReads& reads) {
    if (reads.empty()) return;
    recording_ = reads.recording();
    iteration_ = reads.recalling();
    read_count_ = iteration_.inputs.size() - count_;
    std::ranges::rotate(recording_.outputs, recording_.outputs.begin() + static_cast<ptrdiff_t>(read_count_));
    for (const TensorSpec& spec : specs_of(iteration_, std::span(iteration_.inputs).last(read_count_))) {
      carried_[0].push_back(state_.size());
      state_.push_back(zeros(spec.shape, spec.dtype, spec.device));
    }
    const std::vector<Tensor> last =
        traced_sweeps(state_, {carried_[0]}, std::bind_front(&Adjoints::repeat_step, this));
    for (size_t i = 0; i < read_count_; ++i) {
      carried_[1].push_back(recalled(i));
      state_.push_back(last[recorded(i)]);
    }
  }

  std::vector<Tensor> repeat_step(size_t sweep, const std::vector<Tensor>& now) const {
    return interpret(read_count_ > 0 ? recording_ : sweeps_.graphs[sweep], sweeps_.seen_by(sweep, now));
  }

  // The gradients of a sweep's carries come from its own step, and from the steps of the later sweeps that read them.
  std::vector<Tensor> adjoint_step(size_t adjoint, Span now) const {
    const std::vector<size_t>& inputs = wanted_[adjoint];
    std::vector<Tensor> seeds = joined({now.subspan(gradient(0), sweeps_.end(sweeps_.size() - 1 - adjoint))});
    seeds.resize(sweeps_.carry_count());
    std::vector<Tensor> found, next;
    if (!inputs.empty())
      found = pull_back(iteration_, joined({now.first(count_), now.last(read_count_)}), seeds, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor &total = now[gradient(inputs[i])], &so_far = now[flag(inputs[i])];
      const Reach reach = Reach::of(found[i]);
      next.push_back(!is_invariant(inputs[i]) ? found[i] : reach.is_possible() ? found[i] + total : total);
      if (so_far.defined()) next.push_back((Reach(so_far) | reach).flag(so_far.device()));
    }
    return joined({next, now.subspan(recorded(0), read_count_)});
  }

  Sweeps sweeps_;
  size_t count_;
  std::vector<Tensor> state_;
  Carried carried_;
  Carried wanted_;  // For each adjoint sweep, the inputs whose gradients it carries.
  Graph iteration_;
  Graph recording_;
  size_t read_count_ = 0;
};

}  // namespace

Tensors sweeps_gradients(Vjp& v) { return Adjoints(v).run(); }

}  // namespace reel::graph
