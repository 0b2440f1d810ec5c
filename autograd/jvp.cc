#include "reel/autograd/jvp.h"

#include <algorithm>
#include <unordered_map>

#include "reel/autograd/companions.h"
#include "reel/autograd/derived_tangents.h"
#include "reel/autograd/lists.h"
#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/view.h"

namespace reel::detail {
namespace {

// A decomposition gives only the tangents. The values are the op's own, which an enclosing tape may have saved.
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
  // Gives the source as the function is to see it.
  Source seed(const Source& source, const Tensor& tangent) {
    if (!tangent.defined()) return source;
    if (const auto* variable = std::get_if<Variable>(&source)) {
      Tensor& total = variables_[variable->id()];  // A tied weight is named twice.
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
    Tensors outputs = dispatch(Call{call.op, call.inputs, call.attrs});
    if (std::ranges::none_of(outputs, is_floating, &Tensor::dtype)) return outputs;
    attach_all(call.op, outputs, find_tangents({call, outputs, given}));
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

Duals push_forward(const SourceFunction& function, const Sources& sources, const std::vector<Tensor>& tangents) {
  ForwardMode mode;
  Sources own;
  for (size_t i = 0; i < sources.size(); ++i) own.push_back(mode.seed(sources[i], tangents[i]));
  mode.attach();
  Duals results{function(own)};
  for (const Tensor& value : results.values) results.tangents.push_back(mode.tangents.find(value));
  return results;
}

Duals flat_jvp(const SourceFunction& function, const Sources& sources, const std::vector<Tensor>& tangents) {
  require_differentiable("jvp", sources);
  require_like("jvp", "tangent", tangents, specs_of(sources));
  Duals results = push_forward(function, sources, tangents);
  results.tangents = filled(std::move(results.tangents), specs_of(results.values));
  return results;
}

}  // namespace reel::detail
