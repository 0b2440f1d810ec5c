#include "reel/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <unordered_set>

#include "reel/autograd/gradient_tape.h"
#include "reel/core/fail.h"
#include "reel/core/holders.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/core/mode.h"
#include "reel/graph/control_flow.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/indexing.h"
#include "reel/ops/slicing.h"
#include "reel/optim/accumulator.h"
#include "reel/optim/compiled_update.h"
#include "reel/optim/gradient_lists.h"
#include "reel/optim/replicas.h"
#include "reel/sharding/shards.h"

namespace reel::optim {
namespace {

// For each parameter, 1 if it takes part in the step, and otherwise 0.
Tensor as_counts(const std::vector<Reach>& reaches, DType dtype, Device device) {
  if (std::ranges::all_of(reaches, &Reach::is_certain)) return ones({std::ssize(reaches)}, dtype, device);
  std::vector<uint8_t> certain(reaches.size());
  std::ranges::transform(reaches, certain.begin(), &Reach::is_certain);
  std::vector<int64_t> places;
  std::vector<Tensor> flags;
  for (size_t i = 0; i < reaches.size(); ++i) {
    if (reaches[i].is_certain() || !reaches[i].is_possible()) continue;
    places.push_back(static_cast<int64_t>(i));
    flags.push_back(reaches[i].flag(device));
  }
  const Tensor counts = from_vector(certain, {-1}, device).astype(dtype);
  return flags.empty() ? counts : at(counts, from_vector(places, {-1}, device)).set(stack(flags).astype(dtype));
}

// A parameter takes part in the step if the loss depends on it in any replica. `counts` says in how many it does.
void attach_reaches(std::span<Tensor> gradients, const std::vector<Reach>& own, const Tensor& counts) {
  for (size_t i = 0; i < own.size(); ++i) {
    if (!own[i].is_certain()) gradients[i] = Reach(counts[i] > 0).attach_to(std::move(gradients[i]));
  }
}

// Sums the tensors that `produce` delivers over the replicas. They have the given `specs`, and the first
// `gradient_count` of them are gradients.
std::vector<Tensor> sum_gradients(const Replicas& replicas, std::vector<TensorSpec> specs, size_t gradient_count,
                                  const std::function<void(const Replicas::Deliver&)>& produce) {
  if (specs.empty()) return {};
  const DType dtype = compute_dtype(specs[0].dtype);
  const Device device = specs[0].device;
  // The counts are known last, so they go first in the list, which is sent from its end.
  specs.insert(specs.begin(), TensorSpec::row_major("minimize", {static_cast<int64_t>(gradient_count)}, dtype, device));
  std::vector<Reach> reaches(gradient_count, Reach(true));
  std::vector<Tensor> sums = replicas.sum(specs, [&](const Replicas::Deliver& deliver) {
    produce([&](size_t i, Tensor share) {
      if (i < gradient_count) reaches[i] = Reach::of(share);
      deliver(i + 1, std::move(share));
    });
    deliver(0, as_counts(reaches, dtype, device));
  });
  attach_reaches(std::span(sums).subspan(1), reaches, sums[0]);
  sums.erase(sums.begin());
  return sums;
}

std::vector<TensorSpec> specs_of(const auto& values) {
  std::vector<TensorSpec> specs;
  specs.reserve(values.size() + 2);
  for (const auto& value : values) specs.push_back(value.spec());
  return specs;
}

// The gradients of `target`, followed by the sum of `loss_share`.
std::vector<Tensor> mean_gradients(const Replicas& replicas, GradientTape& tape, const Tensor& target,
                                   const std::vector<Variable>& sources, const Tensor& loss_share) {
  std::vector<TensorSpec> specs = specs_of(sources);
  specs.push_back(loss_share.spec());
  return sum_gradients(replicas, std::move(specs), sources.size(), [&](const Replicas::Deliver& deliver) {
    deliver(sources.size(), loss_share);
    tape.stream_gradient(target / replicas.count(), sources, deliver);
  });
}

// The same, but with only this replica's shard of each gradient.
std::vector<Tensor> mean_shards(const Replicas& replicas, GradientTape& tape, const Tensor& target,
                                const std::vector<Variable>& sources, const Tensor& loss_share) {
  std::vector<Reach> reaches(sources.size(), Reach(true));
  std::vector<Tensor> means = replicas.sum_shards(sources, [&](const Replicas::Deliver& deliver) {
    tape.stream_gradient(target / replicas.count(), sources, [&](size_t i, Tensor share) {
      reaches[i] = Reach::of(share);
      deliver(i, std::move(share));
    });
  });
  const std::vector<Tensor> own{as_counts(reaches, loss_share.dtype(), loss_share.device()), loss_share};
  const std::vector<Tensor> sums = replicas.sum(specs_of(own), [&](const Replicas::Deliver& deliver) {
    for (size_t i = own.size(); i-- > 0;) deliver(i, own[i]);
  });
  attach_reaches(means, reaches, sums[0]);
  means.push_back(sums[1]);
  return means;
}

// The model's Variables, of which an optimizer's parameters may be shards.
std::vector<Variable> wholes_of(const std::vector<Variable>& parameters) {
  std::vector<Variable> wholes;
  wholes.reserve(parameters.size());
  for (const Variable& parameter : parameters) {
    const auto sharded = sharding::find_shard(parameter);
    wholes.push_back(sharded ? sharded->whole : parameter);
  }
  return wholes;
}

}  // namespace

struct Optimizer::Shared {
  struct GroupState {
    size_t begin, end;  // The group's range in `parameters`.
    Variable rate;
  };
  struct Settings {
    std::optional<Schedule> schedule;
    std::unique_ptr<Accumulator> accumulation;
    std::vector<GradientTransform> transforms;
    std::vector<std::function<void()>> hooks;
    std::shared_ptr<const Replicas> replicas;
  };

  // A graph that has read the settings is replayed only until they change.
  const Settings& read_settings() const {
    version.get();
    return settings;
  }
  Settings& change_settings() {
    const Interceptor::Bypass bypass;
    version.set(version.get() + 1);
    return settings;
  }

  const GroupState& group(size_t position) const {
    if (position >= groups.size()) fail("{}: there is no group {}, but only {}", name, position, groups.size());
    return groups[position];
  }

  Device device() const { return parameters[0].device(); }

  std::string name;
  std::vector<Variable> parameters;
  Variable step;
  Variable parameter_steps;  // Each parameter's own count, which falls behind `step` while it is skipped.
  std::vector<GroupState> groups = {};
  NamedVariables state = {{"step", step}, {"parameter_steps", parameter_steps}};
  Settings settings = {};
  Mode version{"the optimizer's settings", 0};
  CompiledUpdate stepping = {};
};

Optimizer::Optimizer(std::string_view name, std::vector<Variable> parameters, double learning_rate)
    : Optimizer(name, std::vector{Group<double>{std::move(parameters), learning_rate}}) {}

Optimizer::Optimizer(std::string_view name, const std::vector<Group<double>>& groups) {
  std::vector<Variable> all;
  std::unordered_set<const void*> seen;
  for (const auto& group : groups) {
    for (const Variable& parameter : group.parameters) {
      if (!is_floating(parameter.dtype())) {
        fail("{}: parameter {} ({}) is not floating-point", name, all.size(), parameter.spec());
      }
      if (!seen.insert(parameter.id()).second) {
        fail("{}: parameter {} ({}) is listed twice", name, all.size(), parameter.spec());
      }
      if (const auto sharded = sharding::find_whole(parameter); sharded && sharded->is_released()) {
        fail("{}: parameter {} ({}) is sharded; pass the shards that shard_parameters has returned", name, all.size(),
             parameter.spec());
      }
      if (!all.empty() && !sharding::find_shard(parameter) != !sharding::find_shard(all[0])) {
        fail("{}: only one of parameters 0 and {} is a shard; shard all of an optimizer's parameters, or none", name,
             all.size());
      }
      all.push_back(parameter);
    }
  }
  if (all.empty()) fail("{}: there are no parameters; does the model name them in parts()?", name);

  const Device device = all[0].device();
  const Variable parameter_steps(zeros({std::ssize(all)}, DType::f64, device), {.trainable = false});
  shared_ = std::make_shared<Shared>(std::string(name), std::move(all), Variable(tensor(0, DType::i64, device)),
                                     parameter_steps);
  size_t begin = 0;
  for (const auto& [members, rate] : groups) {
    require_in_range("learning_rate", rate, 0, INFINITY);
    const Variable variable =
        make_state(message("param_groups.{}.lr", group_count()), tensor(rate, DType::f64, device));
    shared_->groups.push_back({begin, begin + members.size(), variable});
    begin += members.size();
  }
}

Optimizer& Optimizer::operator=(const Optimizer& other) {
  if (this == &other) return *this;
  shared_ = other.shared_;
  Holders::note_departure_of_any();
  return *this;
}

Tensor Optimizer::minimize(const std::function<Tensor()>& compute_loss) {
  auto [loss, gradients] = differentiate(compute_loss, {});
  apply(gradients);
  return loss;
}

Optimizer::LossAndGradients Optimizer::loss_and_gradients(const std::function<Tensor()>& compute_loss,
                                                          const Tensor& factor) const {
  require_whole("loss_and_gradients");
  return differentiate(compute_loss, factor);
}

Optimizer::LossAndGradients Optimizer::differentiate(const std::function<Tensor()>& compute_loss,
                                                     const Tensor& factor) const {
  const bool has_shards = replicas_of_shards() != nullptr;
  const std::vector<Reach> wanted = unfrozen(parameters());
  const std::vector<Variable> sources = only_reached(has_shards ? wholes_of(parameters()) : parameters(), wanted);
  if (sources.empty()) {
    fail("minimize: the loss depends on none of the optimizer's Variables, since all are frozen; unfreeze some");
  }
  const Replicas* replicas = shared_->read_settings().replicas.get();
  const std::unique_ptr<Interceptor> gatherer = replicas ? replicas->gather_on_demand() : nullptr;
  GradientTape tape({.watch_variables = false});
  tape.watch(sources);
  Tensor loss = replicas ? replicas->evaluate(compute_loss) : compute_loss();
  if (loss.size() != 1) {
    fail("minimize: the loss is {}, but must have one element; reduce it with mean or sum", loss.spec());
  }
  if (!tape.tracks(loss)) {
    fail("minimize: the loss depends on none of the optimizer's Variables{}; compute it from them inside the callable",
         sources.size() < parameters().size() ? " that are not frozen" : "");
  }
  std::optional<inspection::Unchecked> unchecked;
  if (factor.defined()) unchecked.emplace();  // A scaled loss is meant to overflow now and then.
  const Tensor target = factor.defined() ? loss * factor : loss;
  if (!replicas) return {std::move(loss), with_unreached(tape.gradient(target, sources), wanted)};
  const Tensor loss_share = loss.astype(compute_dtype(loss.dtype())).to(sources[0].device()) / replicas->count();
  std::vector<Tensor> means = (has_shards ? mean_shards : mean_gradients)(*replicas, tape, target, sources, loss_share);
  loss = means.back().astype(loss.dtype()).to(loss.device());
  return {std::move(loss), with_unreached(std::move(means), wanted)};
}

const Replicas* Optimizer::replicas_of_shards() const {
  if (!sharding::find_shard(parameters()[0])) return nullptr;
  const Replicas* replicas = shared_->read_settings().replicas.get();
  if (!replicas) fail("{}: its parameters are shards; pass it to distributed::data_parallel first", shared_->name);
  return replicas;
}

void Optimizer::require_whole(std::string_view caller) const {
  if (!sharding::find_shard(parameters()[0])) return;
  fail(
      "{}: it needs whole gradients, but the parameters of this {} are shards; call minimize, and change the gradients "
      "with add_gradient_transform",
      caller, shared_->name);
}

void Optimizer::apply_gradients(const Gradients& gradients) {
  require_whole("apply_gradients");
  const Replicas* replicas = shared_->read_settings().replicas.get();
  if (!replicas) return apply(gradients);
  check("apply_gradients", gradients);
  const std::vector<Reach> wanted = unfrozen(parameters());
  const Gradients own = only_reached(gradients, wanted);
  const auto produce = [&](const Replicas::Deliver& deliver) {
    for (size_t i = own.size(); i-- > 0;) deliver(i, Reach::of(own[i]).attach_to(own[i] / replicas->count()));
  };
  apply(with_unreached(sum_gradients(*replicas, specs_of(own), own.size(), produce), wanted));
}

void Optimizer::apply(const Gradients& gradients) {
  check("apply_gradients", gradients);
  follow_parameters();
  // The accumulator stays in use even if the number of batches is back at 1, since earlier gradients may be waiting.
  const auto& accumulation = shared_->read_settings().accumulation;
  if (!accumulation) return descend(gradients);
  accumulation->take(gradients, parameters(), [&](const Gradients& means) { descend(means); });
}

void Optimizer::check(std::string_view caller, const Gradients& gradients) const {
  if (gradients.size() != parameters().size()) {
    fail("{}: there are {} gradients for {} parameters", caller, gradients.size(), parameters().size());
  }
  const Device device = shared_->device();
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Variable& parameter = parameters()[i];
    const Tensor& gradient = gradients[i];
    if (is_frozen(parameter)) continue;
    if (!gradient.defined()) fail("{}: gradient {} is undefined, but its parameter is not frozen", caller, i);
    const bool has_dtype =
        gradient.dtype() == parameter.dtype() || gradient.dtype() == compute_dtype(parameter.dtype());
    if (gradient.shape() != parameter.shape() || !has_dtype) {
      fail("{}: gradient {} is {}, but its parameter is {}", caller, i, gradient.spec(), parameter.spec());
    }
    if (gradient.device() != device || parameter.device() != device) {
      fail("{}: parameter {} is on {} and its gradient on {}, but the first parameter is on {}", caller, i,
           parameter.device(), gradient.device(), device);
    }
  }
}

bool Optimizer::accumulates() const {
  const auto& accumulation = shared_->read_settings().accumulation;
  return accumulation && accumulation->batches > 1;
}

void Optimizer::descend(const Gradients& gradients) {
  // This is read before the transforms, whose results do not tell which parameters the loss depends on.
  const std::vector<Reach> reaches = reaches_of(gradients, parameters());
  const auto step_with = [&](const Gradients& given, const Tensor& factor) {
    advance(factor, reaches, [&](const Step& step) { update(given, step); });
  };
  const auto transform_and_step = [&] {
    const Gradients changed = shared_->read_settings().transforms.empty() ? gradients : transformed(gradients);
    if (!update_is_pure()) return step_with(changed, schedule_factor());
    shared_->stepping.run(std::cref(step_with), changed, reaches, schedule_factor());
  };
  if (const Replicas* replicas = replicas_of_shards()) {
    replicas->update_shards(only_reached(parameters(), unfrozen(parameters())), transform_and_step);
  } else {
    transform_and_step();
  }
  run_hooks();
}

Gradients Optimizer::transformed(Gradients gradients) const {
  check("minimize", gradients);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (is_frozen(parameters()[i])) gradients[i] = Tensor();
  }
  const ShardedGradients scope(replicas_of_shards());
  for (const GradientTransform& transform : shared_->read_settings().transforms) {
    gradients = transform(std::move(gradients));
    check("a gradient transform", gradients);
  }
  return gradients;
}

void Optimizer::take_step(const std::function<void(const Step&)>& move) {
  follow_parameters();
  advance(schedule_factor(), unfrozen(parameters()), move);
  run_hooks();
}

Tensor Optimizer::schedule_factor() const {
  const std::optional<Schedule>& schedule = shared_->read_settings().schedule;
  return schedule ? (*schedule)(shared_->step) : Tensor();
}

void Optimizer::advance(const Tensor& factor, const std::vector<Reach>& reaches,
                        const std::function<void(const Step&)>& move) {
  const Shared& shared = *shared_;
  Step step{.counts = shared.parameter_steps + 1};
  step.positions.reserve(parameters().size());
  const auto move_listed = [&] {
    if (!step.positions.empty()) move(step);
    step.positions.clear();
  };
  for (step.group = 0; step.group < group_count(); ++step.group) {
    const auto& [begin, end, rate] = shared.groups[step.group];
    step.rate = factor.defined() ? rate * factor : rate.value();
    for (size_t i = begin; i < end; ++i) {
      if (reaches[i].is_certain()) {
        step.positions.push_back(i);
      } else if (reaches[i].is_possible()) {
        move_listed();  // Keeps the parameters in order, so that random numbers are drawn as in eager code.
        step.positions.push_back(i);
        cond(reaches[i].flag(shared.device()), move_listed, [] {});
        step.positions.clear();
      }
    }
    move_listed();
  }

  const bool all_moved = std::ranges::all_of(reaches, &Reach::is_certain);
  shared.parameter_steps.assign(all_moved ? step.counts
                                          : shared.parameter_steps + as_counts(reaches, DType::f64, shared.device()));
  shared.step.assign(shared.step + 1);
  if (const auto& accumulation = shared.read_settings().accumulation) accumulation->clear();
}

void Optimizer::run_hooks() const {
  for (const auto& hook : shared_->read_settings().hooks) hook();
}

void Optimizer::follow_parameters() const {
  const Device device = shared_->device();
  if (shared_->step.device() == device) return;
  const Interceptor::Bypass bypass;  // The move happens once, and is no part of a step that is being traced.
  // The step count goes last, so that the next step finishes a move that ran out of memory.
  for (auto entry = shared_->state.rbegin(); entry != shared_->state.rend(); ++entry) entry->second.move_to(device);
}

void Optimizer::set_schedule(Schedule schedule) { shared_->change_settings().schedule = std::move(schedule); }

void Optimizer::set_accumulation(int64_t batches) {
  if (batches < 1) fail("set_accumulation: the number of batches is {}, but must be at least 1", batches);
  auto& accumulation = shared_->change_settings().accumulation;
  if (accumulation) {
    accumulation->batches = batches;
  } else if (batches > 1) {
    const Variable count = make_state("accumulated_batches", tensor(0, DType::i64, shared_->step.device()));
    accumulation = std::make_unique<Accumulator>(batches, count, make_slots("accumulated_grad"));
  }
}

void Optimizer::add_gradient_transform(GradientTransform transform) {
  if (!transform) fail("add_gradient_transform: the function is empty");
  shared_->change_settings().transforms.push_back(std::move(transform));
}

void Optimizer::add_step_hook(std::function<void()> hook) {
  if (!hook) fail("add_step_hook: the function is empty");
  shared_->change_settings().hooks.push_back(std::move(hook));
}

void Replicas::attach(Optimizer& optimizer, std::shared_ptr<const Replicas> replicas) {
  optimizer.shared_->change_settings().replicas = std::move(replicas);
}

const std::vector<Variable>& Optimizer::parameters() const { return shared_->parameters; }

size_t Optimizer::group_count() const { return shared_->groups.size(); }

const Variable& Optimizer::learning_rate_variable(size_t group) const { return shared_->group(group).rate; }

double Optimizer::learning_rate(size_t group) const { return learning_rate_variable(group).value().item<double>(); }

double Optimizer::scheduled_learning_rate(size_t group) const {
  const std::optional<Schedule>& schedule = shared_->settings.schedule;
  return learning_rate(group) * (schedule ? (*schedule)(step_count()) : 1);
}

void Optimizer::set_learning_rate(double rate) {
  for (size_t group = 0; group < group_count(); ++group) set_learning_rate(rate, group);
}

void Optimizer::set_learning_rate(double rate, size_t group) {
  require_in_range("learning_rate", rate, 0, INFINITY);
  follow_parameters();
  learning_rate_variable(group).assign(tensor(rate, DType::f64, shared_->device()));
}

int64_t Optimizer::step_count() const { return shared_->step.value().item<int64_t>(); }

NamedVariables Optimizer::state() const { return shared_->state; }

std::vector<Variable> Optimizer::make_slots(std::string_view name) {
  std::vector<Variable> slots;
  slots.reserve(parameters().size());
  for (const Variable& parameter : parameters()) {
    slots.push_back(make_state(message("state.{}.{}", slots.size(), name),
                               zeros(parameter.shape(), compute_dtype(parameter.dtype()), shared_->step.device())));
    sharding::add_state(slots.back(), parameter);
  }
  return slots;
}

Variable Optimizer::make_state(std::string name, const Tensor& initial) {
  const Variable variable(initial.to(shared_->step.device()), {.trainable = false});
  shared_->state.emplace_back(std::move(name), variable);
  return variable;
}

void Optimizer::require_in_range(std::string_view option, double value, double low, double high) const {
  if (std::isnan(value) || value < low || value >= high) {
    fail("{}: {} is {}, but must be in [{}, {})", shared_->name, option, value, low, high);
  }
}

}  // namespace reel::optim
