#include "reel/autograd/jvp.h"

#include <algorithm>
#include <unordered_map>

#include "reel/autograd/companions.h"
#include "reel/autograd/forward_mode.h"
#include "reel/autograd/gradients.h"
#include "reel/autograd/lists.h"
#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

using detail::Duals;
using detail::Source;
using detail::SourceFunction;
using detail::Sources;

// Presents a forward-mode call to the op's reverse rules.
class Reversed final : public Vjp {
 public:
  Reversed(const Jvp& j, Tensors grads) : j_(j), grads_(std::move(grads)) {}

  const Tensor& grad(size_t output) const override { return grads_[output]; }
  Tensor take_grad() override { return grads_[0]; }
  const Tensor& input(size_t i) const override { return j_.input(i); }
  const Tensor& output(size_t i) const override { return j_.output(i); }
  bool wants(size_t i) const override { return j_.has(i); }
  const TensorSpec& spec(size_t i) const override { return j_.input(i).spec(); }
  const Op& op() const override { return j_.call.op; }
  size_t input_count() const override { return j_.tangents.size(); }
  size_t output_count() const override { return j_.outputs.size(); }
  const Attrs& attrs() const override { return j_.call.attrs; }

 private:
  const Jvp& j_;
  Tensors grads_;
};

// The Jacobian of an elementwise op is diagonal, so each reverse rule is a forward rule too.
Tensors elementwise_tangents(const Jvp& j) {
  Tensor total;
  for (size_t i = 0; i < j.tangents.size(); ++i) {
    if (!j.has(i)) continue;
    Reversed reversed(j, {j.tangent(i)});
    total = add_defined(std::move(total), j.call.op.vjp[i](reversed));
  }
  const DType dtype = j.output().dtype();
  return {total.defined() && total.dtype() == compute_dtype(dtype) ? total.astype(dtype) : std::move(total)};
}

// A decomposition supplies only the tangents. The values come from the op itself, since an enclosing tape may have
// saved them.
Tensors find_tangents(const Jvp& j) {
  const Op& op = j.call.op;
  if (op.jvp) return op.jvp(j);
  if (!may_decompose(op)) return op.elementwise && !op.joint_vjp ? elementwise_tangents(j) : transposed_tangents(j);
  const std::vector<Tensor> inputs = inputs_of(j.call);
  return as_results(
      push_forward(over_tensors(decomposition_of(j.call)), {inputs.begin(), inputs.end()}, joined({j.tangents}))
          .tangents);
}

// Each instance knows only its own tangents, so nested derivatives cannot confuse theirs.
class ForwardMode final : public Interceptor {
 public:
  // Returns the source as the differentiated function should see it.
  Source seed(const Source& source, const Tensor& tangent) {
    if (!tangent.defined()) return source;
    if (const auto* variable = std::get_if<Variable>(&source)) {
      Tensor& total = variables_[variable->id()];  // A tied weight appears twice among the sources.
      total = add_defined(total, tangent);
      return source;
    }
    Tensor own = alias(std::get<Tensor>(source));
    tangents.attach(own, tangent);
    return own;
  }

  Tensors intercept(const Call& call) override {
    Tensors given;
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      given.push_back(call.op.has_derivative(i) ? tangents.find(call[i]) : Tensor());
    }
    if (std::ranges::none_of(given, &Tensor::defined)) return dispatch(call);

    const Autocast exact(std::nullopt);
    if (const auto* ops = object_as<RunsWithTangents>(call.attrs)) {
      const Duals duals = ops->run_with_tangents(call, given);
      attach_all(call.op, as_results(duals.values), duals.tangents);
      return as_results(duals.values);
    }
    Tensors outputs = dispatch(Call{call.op, call.inputs, call.attrs});
    if (std::ranges::none_of(outputs, is_floating, &Tensor::dtype)) return outputs;
    const Tensors found = find_tangents({call, outputs, given});
    if (found.size() == 2 * outputs.size()) std::copy(found.begin() + outputs.size(), found.end(), outputs.begin());
    attach_all(call.op, outputs, found);
    return outputs;
  }

  Tensor read(const Variable& variable) override {
    Tensor value = variable.value();
    if (const auto found = variables_.find(variable.id()); found != variables_.end()) {
      tangents.attach(value, found->second);
    }
    return value;
  }

  Companions tangents;

 private:
  void attach_all(const Op& op, const Tensors& outputs, std::span<const Tensor> found) {
    for (size_t i = 0; i < std::min(found.size(), outputs.size() - op.auxiliary_outputs); ++i) {
      const TensorSpec& spec = outputs[i].spec();
      if (!found[i].defined() || !is_floating(spec.dtype)) continue;
      if (found[i].dtype() != spec.dtype || !broadcasts_to(found[i].shape(), spec.shape)) {
        fail("jvp: the rule of {} gave {} for an output of {}", op.name, found[i].spec(), spec);
      }
      tangents.attach(outputs[i], broadcast_to(found[i], spec.shape));
    }
  }

  std::unordered_map<const void*, Tensor> variables_;
};

}  // namespace

Tensors transposed_tangents(const Jvp& j) {
  const Op& op = j.call.op;
  std::vector<size_t> differentiable;
  Sources zeros;
  for (size_t i = 0; i + op.auxiliary_outputs < j.outputs.size(); ++i) {
    if (!is_floating(j.output(i).dtype())) continue;
    differentiable.push_back(i);
    zeros.emplace_back(repeated_zero(j.output(i).spec()));
  }
  std::vector<Tensor> seeds;
  const auto reverse_rule = [&](std::vector<Tensor> given) {
    Tensors grads(j.outputs.size());
    for (size_t i = 0; i < given.size(); ++i) grads[differentiable[i]] = std::move(given[i]);
    Reversed reversed(j, std::move(grads));
    const Tensors joint = op.joint_vjp ? op.joint_vjp(reversed) : Tensors();
    std::vector<Tensor> gradients;
    for (size_t i = 0; i < j.tangents.size(); ++i) {
      const Tensor gradient = !j.has(i) ? Tensor() : op.joint_vjp ? joint[i] : op.vjp[i](reversed);
      if (!gradient.defined()) continue;
      gradients.push_back(sum_to(gradient, j.input(i).shape()));
      seeds.push_back(j.tangent(i));
    }
    return gradients;
  };
  const detail::Linearization linearization(op.name, over_tensors(reverse_rule), zeros);
  std::vector<Tensor> found = linearization.pull_back(seeds);
  Tensors tangents(j.outputs.size());
  for (size_t i = 0; i < found.size(); ++i) tangents[differentiable[i]] = std::move(found[i]);
  return tangents;
}

Duals push_forward(const SourceFunction& function, const Sources& sources, const std::vector<Tensor>& tangents) {
  ForwardMode mode;
  Sources own;
  for (size_t i = 0; i < sources.size(); ++i) own.push_back(mode.seed(sources[i], tangents[i]));
  mode.attach();
  Duals results{function(own)};
  for (const Tensor& value : results.values) results.tangents.push_back(mode.tangents.find(value));
  return results;
}

Duals detail::flat_jvp(const SourceFunction& function, const Sources& sources, const std::vector<Tensor>& tangents) {
  require_differentiable("jvp", sources);
  require_like("jvp", "tangent", tangents, specs_of(sources));
  Duals results = push_forward(function, sources, tangents);
  results.tangents = filled(std::move(results.tangents), specs_of(results.values));
  return results;
}

}  // namespace reel
