#include "reel/autograd/backward.h"

#include <algorithm>
#include <numeric>

#include "reel/autograd/lists.h"
#include "reel/autograd/partial_reads.h"
#include "reel/autograd/recording.h"
#include "reel/autograd/totals.h"
#include "reel/core/autocast.h"
#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"

namespace reel {
namespace {

enum class Role : uint8_t { unneeded, needed, source };

// A value needs a gradient if it is a source or was computed from one.
std::vector<Role> assign_roles(const History& history, size_t call_count, std::span<const ValueId> sources) {
  std::vector<Role> roles(history.values.size(), Role::unneeded);
  for (const ValueId id : sources) roles[id] = Role::source;
  const auto needed = [&](const RecordedCall::Input& input) {
    return input.id != no_value && roles[input.id] != Role::unneeded;
  };
  std::for_each_n(history.calls.begin(), call_count, [&](const RecordedCall& call) {
    if (std::ranges::none_of(call.inputs, needed)) return;
    std::vector<bool> computed;  // It stays empty if all outputs are computed from each input.
    if (const auto* many = object_as<ManyOps>(call.attrs)) {
      for (const RecordedCall::Input& input : call.inputs) computed.push_back(needed(input));
      computed = many->outputs_computed_from(computed);
    }
    for (size_t i = 0; Role& role : std::span(roles).subspan(call.first_output, call.outputs.size())) {
      if (computed.empty() || computed[i++]) role = std::max(role, Role::needed);
    }
  });
  return roles;
}

const inspection::Origin* origin_of_gradient(const RecordedCall& call) {
  return call.origin ? inspection::gradient_origin(*call.origin, *call.op) : nullptr;
}

// Runs the derivative rules of one recorded call, and answers their questions about the call.
class CallDerivative final : public Vjp {
 public:
  CallDerivative(const RecordedCall& call, const History& history, std::span<const Role> roles, Tensors& grads)
      : call_(call), history_(history), roles_(roles), grads_(grads) {}

  // Hands each wanted input's gradient to `deliver(id, gradient)`.
  void run(auto deliver) {
    const Op& op = *call_.op;
    size_t end = input_count();
    while (end > 0 && !wants(end - 1)) --end;
    if (end == 0) return;

    const inspection::OriginScope origin(origin_of_gradient(call_));
    const bool jointly = op.joint_vjp || op.differentiates_by_decomposition();
    last_rule_ = jointly;
    Tensors joint = !jointly ? Tensors() : op.joint_vjp ? op.joint_vjp(*this) : through_decomposition();
    if (jointly && joint.size() != input_count()) {
      fail("gradient: the rule of {} gave {} gradients for {} inputs", op.name, joint.size(), input_count());
    }
    for (size_t i = 0; i < end; ++i) {
      if (!wants(i)) continue;
      last_rule_ = i + 1 == end;
      Tensor gradient = jointly ? std::move(joint[i]) : op.vjp[i](*this);
      if (gradient.defined()) deliver(call_.inputs[i].id, fitted(std::move(gradient), spec(i)));
    }
  }

  const Tensor& grad(size_t output) const override { return grads_[output]; }
  Tensor take_grad() override { return last_rule_ ? std::move(grads_[0]) : grads_[0]; }
  const Tensor& input(size_t i) const override { return kept(&call_.inputs[i].saved, "input", i); }
  const Tensor& output(size_t i) const override { return kept(&call_.outputs[i], "output", i); }
  const Op& op() const override { return *call_.op; }
  size_t input_count() const override { return call_.inputs.size(); }
  size_t output_count() const override { return call_.outputs.size(); }
  const Attrs& attrs() const override { return call_.attrs; }

  bool wants(size_t i) const override {
    const ValueId id = call_.inputs[i].id;
    if (id >= call_.first_output) return roles_[id] == Role::source;  // See ManyOps::reused_results.
    return id != no_value && roles_[id] != Role::unneeded;
  }
  const TensorSpec& spec(size_t i) const override {
    const ValueId id = call_.inputs[i].id;
    return id == no_value ? input(i).spec() : history_.values[id];
  }

 private:
  const Tensor& kept(const Tensor* saved, const char* role, size_t i) const {
    if (!saved->defined()) {
      fail("gradient: the rule of {} reads {} {}, which its `keep` leaves out", call_.op->name, role, i);
    }
    return *saved;
  }

  Tensor fitted(Tensor gradient, const TensorSpec& input) const {
    if (gradient.dtype() == input.dtype && gradient.shape() == input.shape) return gradient;
    return summed_and_rounded(gradient, input);
  }

  // A rule may give the output's broadcast shape, and f32 for an input of f16 or bf16.
  [[gnu::noinline]] Tensor summed_and_rounded(const Tensor& gradient, const TensorSpec& input) const {
    const bool has_dtype = gradient.dtype() == input.dtype || gradient.dtype() == compute_dtype(input.dtype);
    if (!has_dtype || !broadcasts_to(input.shape, gradient.shape())) {
      fail("gradient: the rule of {} gave {} for an input of {}", call_.op->name, gradient.spec(), input);
    }
    return sum_to(gradient, input.shape).astype(input.dtype);
  }

  // Runs the op's decomposition on a new tape, and differentiates that. So a fused op's derivative costs nothing until
  // it is asked for.
  Tensors through_decomposition() const {
    Tensors inputs;
    for (size_t i = 0; i < input_count(); ++i) inputs.push_back(alias(input(i)));

    Recording recording(/*watch_variables=*/false);
    InlineVector<const Tensor*, 8> pointers;
    std::vector<ValueId> sources;
    for (size_t i = 0; i < input_count(); ++i) {
      pointers.push_back(&inputs[i]);
      if (wants(i)) sources.push_back(recording.watch(inputs[i]));
    }
    std::vector<Seed> seeds;
    const Tensors outputs = call_.op->decompose(Call{*call_.op, pointers, call_.attrs});
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (grads_[i].defined()) seeds.push_back({recording.find(outputs[i]), grads_[i]});
    }
    History history = recording.finish();
    std::vector<Tensor> found = backward(history, std::move(seeds), sources, SavedValues::free);

    Tensors gradients;
    auto next = found.begin();
    for (size_t i = 0; i < input_count(); ++i) gradients.push_back(wants(i) ? std::move(*next++) : Tensor());
    return gradients;
  }

  const RecordedCall& call_;
  const History& history_;
  std::span<const Role> roles_;
  Tensors& grads_;
  bool last_rule_ = false;
};

// Returns the gradients of the sources. `progress(remaining, gradients)` is called before the first rule and after each
// rule, with the number of calls that are still to come.
Totals run_rules(History& history, std::vector<Seed> seeds, std::span<const ValueId> sources, SavedValues saved_values,
                 const auto& progress) {
  const Autocast exact(std::nullopt);  // Each rule works in the dtypes that its op ran in.
  Totals gradients(history);
  ValueId last_seed = no_value;
  for (Seed& seed : seeds) {
    if (seed.id != no_value) gradients.add(seed.id, std::move(seed.gradient), Reach(true));
    last_seed = std::max(last_seed, seed.id);
  }

  const auto after_last_seed = std::ranges::upper_bound(history.calls, last_seed, {}, &RecordedCall::first_output);
  size_t remaining = after_last_seed - history.calls.begin();
  const std::vector<Role> roles = assign_roles(history, remaining, sources);
  PartialReads reads(history, [&](ValueId id) { return roles[id] == Role::source; });
  for (progress(remaining, gradients); remaining > 0; progress(remaining, gradients)) {
    while (saved_values == SavedValues::free && history.calls.size() > remaining) history.calls.pop_back();
    const RecordedCall& call = history.calls[--remaining];
    const Reach reach = gradients.reach_of(call);
    const bool passes_all_on = roles[call.first_output] == Role::needed;
    if (gradients.has_patches() && passes_all_on && gradients.pass_patch_through(call, reach)) continue;
    Tensors grads;
    for (ValueId id = call.first_output; id < call.first_output + std::ssize(call.outputs); ++id) {
      grads.push_back(roles[id] == Role::source ? gradients[id] : std::move(gradients[id]));
    }
    if (std::ranges::none_of(grads, &Tensor::defined)) continue;
    if (reads.includes(call) && roles[call.inputs[0].id] != Role::unneeded) {
      const inspection::OriginScope origin(origin_of_gradient(call));
      auto [id, patch] = reads.patch_of(call, grads[0]);
      gradients.add(id, std::move(patch), reach);
      continue;
    }
    CallDerivative(call, history, roles, grads).run([&](ValueId id, Tensor gradient) {
      gradients.add(id, std::move(gradient), reach);
    });
  }
  return gradients;
}

// For each value, the position of the first call that takes it, or else the number of calls.
std::vector<size_t> first_uses(const History& history) {
  std::vector<size_t> uses(history.values.size(), history.calls.size());
  for (size_t i = history.calls.size(); i-- > 0;) {
    for (const RecordedCall::Input& input : history.calls[i].inputs) {
      if (input.id != no_value) uses[input.id] = i;
    }
  }
  return uses;
}

}  // namespace

void backward(History& history, std::vector<Seed> seeds, std::span<const ValueId> sources, SavedValues saved_values,
              const std::function<void(size_t, Tensor)>& receive) {
  const std::vector<size_t> uses = first_uses(history);
  const auto first_use = [&](size_t position) { return uses[sources[position]]; };
  std::vector<size_t> waiting(sources.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  std::ranges::sort(waiting, {}, [&](size_t position) { return std::pair{first_use(position), sources[position]}; });
  run_rules(history, std::move(seeds), sources, saved_values, [&](size_t remaining, Totals& gradients) {
    while (!waiting.empty() && first_use(waiting.back()) >= remaining) {
      const size_t position = waiting.back();
      waiting.pop_back();
      const bool is_listed_again = !waiting.empty() && sources[waiting.back()] == sources[position];
      Tensor& gradient = gradients[sources[position]];
      receive(position, gradients.finished(sources[position], is_listed_again ? gradient : std::move(gradient)));
    }
  });
}

std::vector<Tensor> backward(History& history, std::vector<Seed> seeds, std::span<const ValueId> sources,
                             SavedValues saved_values) {
  Totals gradients = run_rules(history, std::move(seeds), sources, saved_values, [](auto&...) {});
  std::vector<Tensor> results;
  results.reserve(sources.size());
  for (const ValueId id : sources) results.push_back(gradients.finished(id, gradients[id]));
  return results;
}

}  // namespace reel
