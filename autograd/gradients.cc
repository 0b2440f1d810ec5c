#include "reel/autograd/gradients.h"

#include "reel/autograd/backward.h"
#include "reel/autograd/lists.h"
#include "reel/autograd/reach.h"
#include "reel/autograd/recording.h"
#include "reel/core/fail.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/rules.h"

namespace reel::detail {

struct Linearization::State {
  History history;
  std::vector<ValueId> sources, outputs;
  Specs source_specs, output_specs;

  std::vector<Tensor> gradients_from(std::vector<Seed> seeds, SavedValues saved_values) {
    std::vector<Tensor> found = backward(history, std::move(seeds), sources, saved_values);
    for (size_t i = 0; i < found.size(); ++i) found[i] = or_unreached(std::move(found[i]), source_specs[i]);
    return found;
  }
};

Linearization::Linearization(std::string_view caller, const SourceFunction& function, const Sources& sources)
    : state_(std::make_shared<State>()) {
  require_differentiable(caller, sources);
  Sources own = sources;
  for (Source& source : own) {
    if (auto* tensor = std::get_if<Tensor>(&source)) *tensor = alias(*tensor);
  }
  Recording recording(/*watch_variables=*/false);
  for (const Source& source : own) {
    state_->sources.push_back(std::visit([&](const auto& leaf) { return recording.watch(leaf); }, source));
  }
  outputs_ = function(own);
  for (const Tensor& output : outputs_) state_->outputs.push_back(recording.find(output));
  state_->history = recording.finish();
  state_->source_specs = specs_of(sources);
  state_->output_specs = specs_of(outputs_);
}

std::vector<Tensor> Linearization::pull_back(const std::vector<Tensor>& output_gradients) const {
  require_like("vjp", "output gradient", output_gradients, state_->output_specs);
  std::vector<Seed> seeds;
  for (size_t i = 0; i < output_gradients.size(); ++i) {
    if (output_gradients[i].defined()) seeds.push_back({state_->outputs[i], output_gradients[i]});
  }
  return state_->gradients_from(std::move(seeds), SavedValues::keep);
}

std::vector<Tensor> Linearization::gradient() && {
  if (state_->outputs.empty()) fail("grad: the function returns no tensor");
  const TensorSpec& value = state_->output_specs[0];
  if (value.size() != 1 || !is_floating(value.dtype)) {
    fail("grad: the function returns {}, but must return one floating-point number; sum it, or use jacobian or vjp",
         value);
  }
  std::vector<Seed> seeds{{state_->outputs[0], ones(value.shape, value.dtype, value.device)}};
  return state_->gradients_from(std::move(seeds), SavedValues::free);
}

}  // namespace reel::detail
