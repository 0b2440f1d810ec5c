// What all optimizers share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/variable.h"
#include "reel/optim/schedule.h"

#pragma GCC visibility push(default)

namespace reel {
class Reach;
}  // namespace reel

namespace reel::optim {

/// Parameters that have options of their own:
///   optim::AdamW optimizer({{matrices, {.weight_decay = 0.1}}, {biases, {.weight_decay = 0}}});
template <class Options>
struct Group {
  std::vector<Variable> parameters;
  Options options = {};
};

/// One gradient for each parameter of an optimizer. That of a frozen parameter is undefined. That of an f16 or bf16
/// parameter may be f32, as it is after a LossScaler.
using Gradients = std::vector<Tensor>;
using GradientTransform = std::function<Gradients(Gradients)>;

/// Updates a fixed list of Variables, which are on one device, and skips those that are frozen or that the loss does
/// not depend on. Its own state is in Variables, and moves to that device as a step begins. It is a handle: a copy
/// shares the state and the settings.
///
/// Gradients are accumulated, then transformed, then applied at the scheduled rate, and then the step hooks run.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = default;
  Optimizer& operator=(const Optimizer& other);
  virtual ~Optimizer() = default;

  /// Computes the loss on a tape of its own, takes one step down its gradient, and returns the loss, which has one
  /// element. A loss that depends on none of the parameters, or only on frozen ones, is an error.
  virtual Tensor minimize(const std::function<Tensor()>& compute_loss);

  /// The first half of `minimize`: the loss, and the gradients of the loss times the 0-d `factor`, if that is defined.
  struct LossAndGradients {
    Tensor loss;
    Gradients gradients;
  };
  LossAndGradients loss_and_gradients(const std::function<Tensor()>& compute_loss, const Tensor& factor = {}) const;

  /// The second half. Each gradient has its parameter's shape and dtype; if not, nothing changes. That of a frozen
  /// parameter is ignored. A parameter is skipped if its gradient is the zeros that a tape gives for an unused source.
  void apply_gradients(const Gradients& gradients);

  // A traced step follows each of the next four settings with a new graph. A checkpoint does not hold them, so make
  // them before loading one.

  /// Multiplies every group's rate by `schedule(step_count())`, which each step computes on the device.
  void set_schedule(Schedule schedule);

  /// Takes a step only at every `batches`-th call of `minimize` or `apply_gradients`, with the mean of their gradients.
  void set_accumulation(int64_t batches);

  /// Passes each step's gradients through `transform`, such as `clip_grad_norm(1.0)`, after those added before.
  void add_gradient_transform(GradientTransform transform);

  /// Calls `hook` after each step that is taken. Like a transform, it is traced with the step.
  void add_step_hook(std::function<void()> hook);

  /// Those of all groups, in order.
  const std::vector<Variable>& parameters() const;
  size_t group_count() const;

  /// A group's rate as it was set; and times the schedule's factor, as the next step will use it.
  double learning_rate(size_t group = 0) const;
  double scheduled_learning_rate(size_t group = 0) const;

  /// Sets the rate of every group; and of one. A traced step needs no new graph for it.
  void set_learning_rate(double rate);
  void set_learning_rate(double rate, size_t group);

  /// The f64 Variable that holds a group's rate, to give it a name in a graph file.
  const Variable& learning_rate_variable(size_t group = 0) const;

  /// The number of steps taken.
  int64_t step_count() const;

  /// "step", "parameter_steps", "param_groups.0.lr", "state.0.exp_avg" and so on.
  NamedVariables state() const;

 protected:
  /// `name` opens error messages.
  Optimizer(std::string_view name, std::vector<Variable> parameters, double learning_rate);
  template <class Options>
  Optimizer(std::string_view name, const std::vector<Group<Options>>& groups) : Optimizer(name, rates_of(groups)) {}

  /// One group's part in a step.
  struct Step {
    size_t group;
    std::vector<size_t> positions;  ///< Where the parameters to update stand in `parameters()`.
    Tensor rate;                    ///< 0-d f64, with the schedule's factor.
    Tensor counts;                  ///< f64. `counts[i]` is the number of steps of parameter `i`, this one included.
  };

  /// Applies the checked `gradients[i]` to `parameters()[i]`, for each `i` in `step.positions`. In a graph, a
  /// parameter that only some runs use gets a call of its own, in a branch.
  virtual void update(const Gradients& gradients, const Step& step) = 0;

  /// Whether all that `update` changes, and all that it reads and that can change, is in Variables. Eager code then
  /// runs it as a graph, which is faster, and takes a step whole or not at all.
  virtual bool update_is_pure() const { return false; }

  /// For each parameter, a Variable of zeros in its shape, which `state()` calls "state.POSITION.`name`". For f16 and
  /// bf16 parameters they are f32.
  std::vector<Variable> make_slots(std::string_view name);

  /// Any other Variable of the state.
  Variable make_state(std::string name, const Tensor& initial);

  /// Throws unless `low <= value < high`.
  void require_in_range(std::string_view option, double value, double low, double high) const;

  /// For a subclass that overrides `minimize`: the gradients after the checks and the transforms; and one step, in
  /// which `move` stands for `update`.
  Gradients transformed(Gradients gradients) const;
  void take_step(const std::function<void(const Step&)>& move);

  /// Whether a step is set to take more than one batch.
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

  void check(std::string_view caller, const Gradients& gradients) const;
  void apply(const Gradients& gradients);  // They are the same in all replicas.
  void descend(const Gradients& gradients);
  Tensor schedule_factor() const;
  void advance(const Tensor& factor, const std::vector<Reach>& reaches, const std::function<void(const Step&)>& move);
  void run_hooks() const;
  void follow_parameters() const;

  std::shared_ptr<Shared> shared_;
};

}  // namespace reel::optim

#pragma GCC visibility pop
