#include "reel/autograd/gradient_tape.h"

#include <algorithm>

#include "reel/autograd/backward.h"
#include "reel/autograd/lists.h"
#include "reel/autograd/reach.h"
#include "reel/autograd/recording.h"
#include "reel/core/fail.h"
#include "reel/core/lineage.h"
#include "reel/ops/creation.h"

namespace reel {
namespace {

using detail::Source;

void require_usable(std::string_view caller, const Recording& recording, bool spent) {
  if (!recording.on_own_thread()) fail("{}: a tape can be used only on the thread that constructed it", caller);
  if (spent) {
    fail("{}: this tape has already given its gradient; to use it again, construct it with {{.persistent = true}}",
         caller);
  }
}

void require_reachable(std::string_view caller, const Recording& recording) {
  if (recording.is_cut_off()) {
    fail(
        "{}: the tape was constructed outside the function or body that is being traced or mapped by vmap, and does "
        "not see its ops; construct it inside",
        caller);
  }
}

ValueId find_source(Recording& recording, const Source& source, size_t position) {
  const TensorSpec& spec = spec_of(source);
  if (!is_floating(spec.dtype)) {
    fail("gradient: source {} ({}) is not floating-point, so it has no gradient; convert it with astype", position,
         spec);
  }
  const ValueId id = std::visit([&](const auto& leaf) { return recording.find(leaf); }, source);
  if (id != no_value) return id;
  const auto* variable = std::get_if<Variable>(&source);
  fail("gradient: source {} ({}) was not watched by this tape{}; call tape.watch(x) before using x", position, spec,
       variable && !variable->trainable() ? ", since it is not trainable" : "");
}

std::vector<Seed> make_seeds(const Recording& recording, const std::vector<Tensor>& targets,
                             const std::vector<Tensor>* output_gradients) {
  if (output_gradients && output_gradients->size() != targets.size()) {
    fail("gradient: there are {} targets but {} output gradients", targets.size(), output_gradients->size());
  }
  std::vector<Seed> seeds;
  for (size_t i = 0; i < targets.size(); ++i) {
    const Tensor& target = targets[i];
    if (!is_floating(target.dtype())) fail("gradient: the target, {}, is not floating-point", target.spec());
    Tensor seed = output_gradients ? (*output_gradients)[i] : ones_like(target);
    if (seed.shape() != target.shape() || seed.dtype() != target.dtype()) {
      fail("gradient: output gradient {} is {}, but its target is {}", i, seed.spec(), target.spec());
    }
    seeds.push_back({recording.find(target), std::move(seed)});
    if (seeds.back().id == no_value) require_reachable("gradient", recording);
  }
  // One seen target is enough: an older target may be an argument that a function returned unchanged.
  if (!targets.empty() && std::ranges::none_of(targets, [&](const Tensor& x) { return recording.has_seen(x); })) {
    fail(
        "gradient: the target, {}, was computed before the tape began or on another thread, so the tape has not seen "
        "what it depends on; construct the tape first, and compute the target on its thread",
        targets[0].spec());
  }
  return seeds;
}

// Detects a forward pass that ran before the tape began. Call it only if the tape has recorded no target, because
// beside recorded terms an older term may be meant as a constant. For the same reason it lets through a partial
// derivative with respect to tensors.
void require_no_missed_pass(const std::vector<Tensor>& targets, const std::vector<Source>& sources) {
  if (std::ranges::any_of(sources, [](const Source& source) { return std::holds_alternative<Tensor>(source); })) return;
  for (const Tensor& target : targets) {
    for (size_t i = 0; lineage_of(target) != 0 && i < sources.size(); ++i) {
      const auto& variable = std::get<Variable>(sources[i]);
      if (lineage_of(variable) != lineage_of(target)) continue;
      fail(
          "gradient: the target depends on source {} ({}) only through what was computed before the tape began or on "
          "another thread; construct the tape before the forward pass, and run that on its thread",
          i, variable.spec());
    }
  }
}

}  // namespace

GradientTape::GradientTape(TapeOptions options)
    : recording_(new Recording(options.watch_variables), Interceptor::dispose), persistent_(options.persistent) {}

GradientTape::~GradientTape() = default;

GradientTape::Pause::Pause(GradientTape& tape) : recording_(tape.recording_) {
  require_reachable("pause", *tape.recording_);
  tape.recording_->pause();
}

GradientTape::Pause::~Pause() {
  if (const std::shared_ptr<Recording> recording = recording_.lock()) recording->resume();
}

void GradientTape::watch_source(const Source& source) {
  require_usable("watch", *recording_, spent_);
  require_reachable("watch", *recording_);
  if (!is_floating(spec_of(source).dtype)) {
    fail("watch: {} is not floating-point, so it has no gradient; convert it with astype", spec_of(source));
  }
  std::visit([&](const auto& leaf) { recording_->watch(leaf); }, source);
}

bool GradientTape::tracks(const Tensor& tensor) const { return !spent_ && recording_->find(tensor) != no_value; }

void GradientTape::run_backward(const std::vector<Tensor>& targets, const std::vector<Source>& sources,
                                const std::vector<Tensor>* output_gradients, const auto& pass) {
  // The arguments are checked first, so that a mistake in them does not use up the tape.
  require_usable("gradient", *recording_, spent_);
  std::vector<ValueId> ids;
  ids.reserve(sources.size());
  for (const Source& source : sources) ids.push_back(find_source(*recording_, source, ids.size()));
  std::vector<Seed> seeds = make_seeds(*recording_, targets, output_gradients);
  if (recording_->watches_variables() &&
      std::ranges::all_of(seeds, [](const Seed& seed) { return seed.id == no_value; })) {
    require_no_missed_pass(targets, sources);
  }

  if (persistent_) return pass(recording_->history(), std::move(seeds), ids, SavedValues::keep);
  spent_ = true;
  History history = recording_->finish();
  pass(history, std::move(seeds), ids, SavedValues::free);
}

std::vector<Tensor> GradientTape::flat_gradient(const std::vector<Tensor>& targets, const std::vector<Source>& sources,
                                                const std::vector<Tensor>* output_gradients) {
  std::vector<Tensor> gradients;
  run_backward(targets, sources, output_gradients,
               [&](History& history, std::vector<Seed> seeds, std::span<const ValueId> ids, SavedValues saved) {
                 gradients = backward(history, std::move(seeds), ids, saved);
               });
  for (size_t i = 0; i < sources.size(); ++i) gradients[i] = or_unreached(std::move(gradients[i]), spec_of(sources[i]));
  return gradients;
}

void GradientTape::stream_gradient(const Tensor& target, const std::vector<Variable>& sources,
                                   const std::function<void(size_t, Tensor)>& receive) {
  run_backward({target}, detail::sources_of(sources), nullptr,
               [&](History& history, std::vector<Seed> seeds, std::span<const ValueId> ids, SavedValues saved) {
                 backward(history, std::move(seeds), ids, saved, [&](size_t i, Tensor gradient) {
                   receive(i, or_unreached(std::move(gradient), sources[i].spec()));
                 });
               });
}

}  // namespace reel
