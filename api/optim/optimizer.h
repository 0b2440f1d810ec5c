// Optimizer: the base class of all optimizers, with `minimize`, learning rates, schedules and hooks.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "reel/core/mistakes.h"
#include "reel/core/variable.h"
#include "reel/optim/schedule.h"

namespace reel {
class Reach;
}  // namespace reel

namespace reel::optim {
class Replicas;
}  // namespace reel::optim

#pragma GCC visibility push(default)

namespace reel::optim {

/// A parameter group, which has options of its own:
///   optim::AdamW optimizer({{matrices, {.weight_decay = 0.1}}, {biases, {.weight_decay = 0}}});
template <class Options>
struct Group {
  std::vector<Variable> parameters;
  Options options = {};
};

/// One gradient for each parameter of an optimizer. A frozen parameter's gradient is undefined. An f16 or bf16
/// parameter's gradient may be f32, as it is after a LossScaler.
using Gradients = std::vector<Tensor>;
using GradientTransform = std::function<Gradients(Gradients)>;

/// An optimizer updates a fixed list of Variables, which must be on one device. It skips parameters that are frozen, or
/// that the loss does not depend on. Its state is kept in Variables, which move to the parameters' device as a step
/// begins. An optimizer is a handle: a copy shares the state and the settings.
///
/// Gradients are accumulated, then transformed, then applied at the scheduled rate, and then the step hooks run.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer& other);
  virtual ~Optimizer() = default;

  /// Takes one training step: calls `compute_loss` under a new tape, differentiates the loss, and updates the
  /// parameters. Returns the loss, which must have one element. It is an error if the loss depends on no parameter, or
  /// only on frozen ones.
  virtual Tensor minimize(const std::function<Tensor()>& compute_loss);

  template <std::same_as<Tensor> Loss>
  REEL_MISTAKE("pass a function that computes the loss: write `optimizer.minimize([&] { return loss; })`")
  Tensor minimize(const Loss& loss);
  REEL_MISTAKE("write `optimizer.minimize([&] { return loss; })`, or `optimizer.apply_gradients(gradients)`")
  Tensor step(reel::detail::Anything argument = {});
  REEL_MISTAKE("no gradients are stored, so remove the call: `optimizer.minimize` computes new ones at each step")
  void zero_grad(bool set_to_none = true);
  REEL_MISTAKE("write `values_of(optimizer.state())`, or save it with `io::save_checkpoint(path, model, optimizer)`")
  reel::detail::Anything state_dict() const;
  REEL_MISTAKE("write `restore(optimizer.state(), values)`, or `io::load_checkpoint(path, model, optimizer)`")
  void load_state_dict(reel::detail::Anything values);

  struct LossAndGradients {
    Tensor loss;
    Gradients gradients;
  };

  /// The first half of `minimize`: computes the loss and its gradients. If the 0-d `factor` is defined, the gradients
  /// are those of `loss * factor`.
  LossAndGradients loss_and_gradients(const std::function<Tensor()>& compute_loss, const Tensor& factor = {}) const;

  /// The second half of `minimize`: updates the parameters. Each gradient must have its parameter's shape and dtype.
  /// Otherwise this throws, and nothing changes. A frozen parameter's gradient is ignored. A parameter is skipped if
  /// its gradient is the zeros that a tape returns for an unused source.
  void apply_gradients(const Gradients& gradients);

  // After a call of one of the next four methods, a traced step is traced again. A checkpoint does not hold these
  // settings, so make them before you load a checkpoint.

  /// Multiplies every group's rate by `schedule(step_count())`, which each step computes on the device.
  void set_schedule(Schedule schedule);

  /// Takes a step only at every `batches`-th call of `minimize` or `apply_gradients`, with the mean of their gradients.
  void set_accumulation(int64_t batches);

  /// Passes each step's gradients through `transform`, such as `clip_grad_norm(1.0)`. Transforms run in the order in
  /// which they were added.
  void add_gradient_transform(GradientTransform transform);

  /// Calls `hook` after each step that is taken. Hooks and transforms are traced with the step.
  void add_step_hook(std::function<void()> hook);

  /// The parameters of all groups, in order.
  const std::vector<Variable>& parameters() const;
  size_t group_count() const;

  /// A group's learning rate as it was set, without the schedule.
  double learning_rate(size_t group = 0) const;

  /// The rate that the next step will use: `learning_rate(group)` times the schedule's factor.
  double scheduled_learning_rate(size_t group = 0) const;

  /// Sets the learning rate of every group. A traced step sees the new rate without being traced again.
  void set_learning_rate(double rate);

  /// Sets the learning rate of one group.
  void set_learning_rate(double rate, size_t group);

  /// The f64 Variable that holds a group's rate. Use it to give the rate a name in a graph file.
  const Variable& learning_rate_variable(size_t group = 0) const;

  /// The number of steps taken.
  int64_t step_count() const;

  /// The Variables that a checkpoint saves: "step", "parameter_steps", "param_groups.0.lr", "state.0.exp_avg" and so
  /// on.
  NamedVariables state() const;

 protected:
  /// Error messages begin with `name`.
  Optimizer(std::string_view name, std::vector<Variable> parameters, double learning_rate);
  template <class Options>
  Optimizer(std::string_view name, const std::vector<Group<Options>>& groups) : Optimizer(name, rates_of(groups)) {}

  /// What `update` needs to update one group.
  struct Step {
    size_t group;
    std::vector<size_t> positions;  ///< The positions in `parameters()` of the parameters to update.
    Tensor rate;                    ///< The learning rate times the schedule's factor, 0-d f64.
    Tensor counts;                  ///< f64. `counts[i]` is the number of steps of parameter `i`, this one included.
  };

  /// Applies the checked `gradients[i]` to `parameters()[i]`, for each `i` in `step.positions`. In a graph, a
  /// parameter that the loss uses only in some runs gets its own call of `update`, inside a branch.
  virtual void update(const Gradients& gradients, const Step& step) = 0;

  /// Return true if `update` keeps all its changing state in Variables. Eager code then runs `update` as a graph. That
  /// is faster, and a step that fails changes nothing.
  virtual bool update_is_pure() const { return false; }

  /// Makes a Variable of zeros for each parameter, with the parameter's shape. `state()` calls it
  /// "state.POSITION.`name`". The slots of f16 and bf16 parameters are f32.
  std::vector<Variable> make_slots(std::string_view name);

  /// Adds a single Variable to the state.
  Variable make_state(std::string name, const Tensor& initial);

  /// Throws unless `low <= value < high`.
  void require_in_range(std::string_view option, double value, double low, double high) const;

  /// For a subclass that overrides `minimize`: checks the gradients, and applies the gradient transforms.
  Gradients transformed(Gradients gradients) const;

  /// For a subclass that overrides `minimize`: takes one step, calling `move` in place of `update`.
  void take_step(const std::function<void(const Step&)>& move);

  /// Whether set_accumulation has asked for more than one batch in a step.
  bool accumulates() const;

 private:
  friend class LossScaler;
  friend class Replicas;
  struct Shared;

  template <class Options>
  static std::vector<Group<double>> rates_of(const std::vector<Group<Options>>& groups) {
    std::vector<Group<double>> rates;
    rates.reserve(groups.size());
    for (const auto& [parameters, options] : groups) rates.push_back({parameters, options.learning_rate});
    return rates;
  }
  Optimizer(std::string_view name, const std::vector<Group<double>>& groups);

  // Unlike loss_and_gradients, this also serves an optimizer of shards. It then returns shards of the gradients.
  LossAndGradients differentiate(const std::function<Tensor()>& compute_loss, const Tensor& factor) const;
  const Replicas* replicas_of_shards() const;  // Null unless the parameters are shards.
  void require_whole(std::string_view caller) const;
  void check(std::string_view caller, const Gradients& gradients) const;
  void apply(const Gradients& gradients);  // The gradients are already the same in all replicas.
  void descend(const Gradients& gradients);
  Tensor schedule_factor() const;
  void advance(const Tensor& factor, const std::vector<Reach>& reaches, const std::function<void(const Step&)>& move);
  void run_hooks() const;
  void follow_parameters() const;

  std::shared_ptr<Shared> shared_;
};

namespace detail {

template <class T>
concept Model = requires(const T& model) { model.named_parameters(); };

/// Matches a list of options that calls the learning rate `lr`, as PyTorch does.
struct OptionsWithLr {
  struct Required {
    Required(double /*value*/) {}
  } lr;
  double momentum = 0;
  std::initializer_list<double> betas = {};
  double eps = 0, weight_decay = 0;
};

}  // namespace detail

/// Declares the constructors that PyTorch's optimizers have, as compile errors that say what to write.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define REEL_DETAIL_MISTAKEN_CONSTRUCTORS(Name)                                                             \
  template <detail::Model Model>                                                                            \
  REEL_MISTAKE("an optimizer takes the parameters, not the model: pass `model.parameters()`")               \
  explicit Name(const Model& model, const Name##Options& options = {});                                     \
  template <class Parameters, std::floating_point Rate>                                                     \
  REEL_MISTAKE("name the option: write `" #Name " optimizer(model.parameters(), {.learning_rate = 0.01})`") \
  Name(const Parameters& parameters, Rate learning_rate);                                                   \
  template <class = void>                                                                                   \
  REEL_MISTAKE("the option is called learning_rate: write `{.learning_rate = 0.01}`")                       \
  Name(std::vector<Variable> parameters, const detail::OptionsWithLr& options)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace reel::optim

#pragma GCC visibility pop
