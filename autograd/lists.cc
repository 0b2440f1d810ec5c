#include "reel/autograd/lists.h"

#include "reel/core/dispatch.h"
#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/view.h"

namespace reel {

std::vector<Tensor> joined(std::initializer_list<std::span<const Tensor>> lists) {
  std::vector<Tensor> all;
  for (const std::span<const Tensor> list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::vector<Tensor> inputs_of(const Call& call, size_t first) {
  std::vector<Tensor> inputs;
  for (const Tensor* input : call.inputs.subspan(first)) inputs.push_back(*input);
  return inputs;
}

std::vector<Tensor> inputs_of(const Vjp& v, size_t first) {
  std::vector<Tensor> inputs;
  for (size_t i = first; i < v.input_count(); ++i) inputs.push_back(v.input(i));
  return inputs;
}

detail::SourceFunction over_tensors(FlatFunction function) {
  return [function = std::move(function)](const detail::Sources& sources) {
    std::vector<Tensor> tensors;
    tensors.reserve(sources.size());
    for (const detail::Source& source : sources) tensors.push_back(std::get<Tensor>(source));
    return function(std::move(tensors));
  };
}

FlatFunction decomposition_of(const Call& call) {
  return [&call](const std::vector<Tensor>& inputs) {
    std::vector<Tensor> outputs = joined({with_call(call.op, inputs, call.attrs, call.op.decompose)});
    for (Tensor& auxiliary : std::span(outputs).last(call.op.auxiliary_outputs)) auxiliary = stop_gradient(auxiliary);
    return outputs;
  };
}

Specs specs_of(const detail::Sources& sources) {
  Specs specs;
  for (const detail::Source& source : sources) specs.push_back(spec_of(source));
  return specs;
}

Specs specs_of(std::span<const Tensor> tensors) {
  Specs specs;
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec());
  return specs;
}

void require_differentiable(std::string_view caller, const detail::Sources& sources) {
  for (size_t i = 0; i < sources.size(); ++i) {
    if (const TensorSpec& spec = spec_of(sources[i]); !is_floating(spec.dtype)) {
      fail(
          "{}: tensor {} of the argument ({}) is not floating-point, so it has no derivative; convert it with astype, "
          "or pass it separately",
          caller, i, spec);
    }
  }
}

void require_like(std::string_view caller, std::string_view role, std::span<const Tensor> given,
                  const Specs& expected) {
  if (given.size() != expected.size()) {
    fail("{}: there are {} {}s, but there must be {}", caller, given.size(), role, expected.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    const TensorSpec& like = expected[i];
    if (!given[i].defined() || !is_floating(like.dtype)) continue;
    if (!given[i].spec().is_like(like)) {
      fail("{}: {} {} is {} on {}, but must be {} on {}", caller, role, i, given[i].spec(), given[i].device(), like,
           like.device);
    }
  }
}

std::vector<Tensor> filled(std::vector<Tensor> tensors, const Specs& specs) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) tensors[i] = zeros(specs[i].shape, specs[i].dtype, specs[i].device);
  }
  return tensors;
}

}  // namespace reel
