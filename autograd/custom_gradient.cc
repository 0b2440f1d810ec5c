// The user's function runs as ordinary code, but on constants. An op then ties its results to the real arguments.

#include "reel/autograd/custom_gradient.h"

#include <algorithm>
#include <unordered_set>

#include "reel/autograd/batching.h"
#include "reel/autograd/custom_gradient_op.h"
#include "reel/autograd/forward_mode.h"
#include "reel/autograd/lists.h"
#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

using Span = std::span<const Tensor>;

struct Rules final : AttrObject {
  Rules(DerivativeRule reverse, DerivativeRule forward) : vjp(std::move(reverse)), jvp(std::move(forward)) {}
  DerivativeRule vjp, jvp;
};

size_t argument_count(const Attrs& attrs) { return attrs.as<CustomGradientAttrs>().arguments; }

const Rules& rules_of(const Attrs& attrs) {
  if (!attrs.has_object()) {
    fail("custom_gradient: a graph file does not hold the rules; take the gradient in the function that is saved");
  }
  return attrs.object<Rules>();
}

Specs infer(const Call& call) {
  if (argument_count(call.attrs) >= call.inputs.size()) fail("custom_gradient: there are no results");
  Specs specs = specs_of(inputs_of(call, argument_count(call.attrs)));
  for (TensorSpec& spec : specs) spec.lay_out_row_major();
  return specs;
}

// The rules do not cover a captured value. Its ordinary derivative is no substitute, since that could not be
// differentiated again.
[[noreturn]] void refuse_captured() {
  fail(
      "custom_gradient: a derivative is wanted for a Variable or a tensor that the function uses, but that is not "
      "among its arguments; pass it as one");
}

Tensors reverse_rule(Vjp& v) {
  RuleArguments call{inputs_of(v)};
  call.inputs.resize(argument_count(v.attrs()));
  for (size_t i = 0; i < v.output_count(); ++i) {
    if (v.wants(call.inputs.size() + i)) refuse_captured();
    call.outputs.push_back(v.output(i));
    call.derivatives.push_back(v.grad(i));
  }
  call.derivatives = filled(std::move(call.derivatives), specs_of(call.outputs));
  std::vector<Tensor> gradients = rules_of(v.attrs()).vjp(call);
  gradients.resize(v.input_count());
  return as_results(gradients);
}

Tensors forward_rule(const Jvp& j) {
  const size_t count = argument_count(j.call.attrs);
  if (std::ranges::any_of(Span(j.tangents).subspan(count), &Tensor::defined)) refuse_captured();
  const DerivativeRule& rule = rules_of(j.call.attrs).jvp;
  if (!rule) return transposed_tangents(j);
  const std::vector<Tensor> arguments = joined({Span(inputs_of(j.call)).first(count)});
  return as_results(
      rule({arguments, joined({j.outputs}), filled(joined({Span(j.tangents).first(count)}), specs_of(arguments))}));
}

// Wraps the user's rule so that it runs under the Autocast of the forward call, and its results are checked.
DerivativeRule checked(DerivativeRule rule, bool forward) {
  if (!rule) return {};
  return [rule = std::move(rule), forward, narrow = Autocast::dtype()](const RuleArguments& call) {
    const Autocast as_at_the_call(narrow);
    const Specs specs = specs_of(forward ? call.outputs : call.inputs);
    std::vector<Tensor> found = rule(call);
    for (size_t i = 0; narrow && i < std::min(found.size(), specs.size()); ++i) {
      if (found[i].defined()) found[i] = found[i].astype(specs[i].dtype);
    }
    require_like("custom_gradient", forward ? "tangent" : "gradient", found, specs);
    return found;
  };
}

// Maps a rule over tensors that all have `size` examples.
DerivativeRule batched(const DerivativeRule& rule, int64_t size, bool forward) {
  if (!rule) return {};
  return [=](const RuleArguments& call) {
    const auto for_one = [&](const std::vector<Tensor>& all) {
      const RuleArguments one{joined({Span(all).first(call.inputs.size())}),
                              joined({Span(all).subspan(call.inputs.size(), call.outputs.size())}),
                              joined({Span(all).last(call.derivatives.size())})};
      return filled(rule(one), specs_of(forward ? one.outputs : one.inputs));
    };
    const std::vector<Tensor> all = joined({call.inputs, call.outputs, call.derivatives});
    Examples found = map_examples(for_one, {all, std::vector(all.size(), true)}, size);
    for (size_t i = 0; i < found.tensors.size(); ++i) found.stack(i, size);
    return std::move(found.tensors);
  };
}

Tensors batch_rule(const Batch& b) {
  if (!b.call.attrs.has_object()) return batching::over_leading_axes(b);
  const Rules& rules = rules_of(b.call.attrs);
  const auto mapped = std::make_shared<Rules>(batched(rules.vjp, b.size, false), batched(rules.jvp, b.size, true));
  return dispatch_all(custom_gradient_op, batching::stacked(b), Attrs(b.call.attrs, mapped));
}

// Makes the Variables among the arguments into constants, wherever the function reads them.
class Frozen final : public Interceptor {
 public:
  explicit Frozen(const detail::Sources& sources) {
    for (const detail::Source& source : sources) {
      if (const auto* variable = std::get_if<Variable>(&source)) ids_.insert(variable->id());
    }
    if (!ids_.empty()) attach();
  }

  Tensor read(const Variable& variable) override {
    return ids_.contains(variable.id()) ? stop_gradient(variable) : variable.value();
  }

 private:
  std::unordered_set<const void*> ids_;
};

std::vector<Tensor> on_constants(const FlatFunction& function, const detail::Sources& sources,
                                 std::vector<Tensor> inputs) {
  for (Tensor& input : inputs) input = stop_gradient(input);
  Frozen frozen(sources);
  return function(std::move(inputs));
}

}  // namespace

constinit const Op custom_gradient_op{
    .name = "custom_gradient",
    .arity = Arity::at_least(1),
    .attributes = layout_of<CustomGradientAttrs>(),
    .infer = infer,
    .keep = keep::everything,
    .joint_vjp = reverse_rule,
    .decompose = [](const Call& call) { return as_results(inputs_of(call, argument_count(call.attrs))); },
    .jvp = forward_rule,
    .batch = batch_rule,
};

std::vector<Tensor> detail::flat_custom_gradient(const FlatFunction& function, const Sources& sources,
                                                 const std::function<DerivativeRule(bool forward)>& make_rule) {
  std::vector<Tensor> inputs;
  for (const Source& source : sources) inputs.push_back(std::visit([](const Tensor& value) { return value; }, source));
  std::vector<Tensor> outputs = on_constants(function, sources, inputs);
  if (outputs.empty() || !Interceptor::any_active()) return outputs;
  const Attrs attrs(CustomGradientAttrs{std::ssize(inputs)},
                    std::make_shared<Rules>(checked(make_rule(false), false), checked(make_rule(true), true)));
  return joined({dispatch_all(custom_gradient_op, joined({inputs, outputs}), attrs)});
}

}  // namespace reel
