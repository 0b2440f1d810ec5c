#include "reel/prob/mcmc/integrator.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "reel/autograd/vmap.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/linalg/attributes.h"
#include "reel/ops/matmul.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel::prob::mcmc {
namespace {

std::pair<Tensor, Tensor> evaluate_rows(const Target& target, const Tensor& positions) {
  const auto evaluate = [&](const Tensor& position) { return target.value_and_gradient(position); };
  if (positions.shape()[0] > 1) return vmap(evaluate, {.randomness = Randomness::same})(positions);
  const auto [value, gradient] = evaluate(positions[0]);
  return {expand_dims(value, 0), expand_dims(gradient, 0)};
}

std::vector<Tensor> take_step(const Target& target, const std::vector<Tensor>& inputs) {
  const NanForInvalid rejecting;          // Eager code then rejects the same points as a graph.
  const inspection::Unchecked unchecked;  // A step that overflows is a divergence.
  const Tensor &half_step = inputs[Leapfrog::half_step], &inverse_mass = inputs[Leapfrog::inverse_mass];
  const auto velocity_of = [&](const Tensor& momentum) {
    return inverse_mass.ndim() == 2 ? inverse_mass * momentum
                                    : squeeze(matmul(inverse_mass, expand_dims(momentum, 2)), 2);
  };
  const Tensor midway = inputs[Leapfrog::momentum] + half_step * inputs[Leapfrog::gradient];
  const Tensor position = inputs[Leapfrog::position] + 2 * (half_step * velocity_of(midway));
  const auto [log_density, gradient] = evaluate_rows(target, position);
  const Tensor momentum = midway + half_step * gradient;
  const Tensor velocity = velocity_of(momentum);
  return {position, momentum, gradient, velocity, log_density, sum(momentum * velocity, 1)};
}

constexpr size_t carried = Leapfrog::velocity;  // The outputs that take the place of inputs.

TensorSpec on_host(TensorSpec spec) {
  spec.device = Device::cpu();
  return spec;
}

Row row_of(void* rows, const TensorSpec& spec, int64_t chain) {
  const int64_t length = spec.size() / spec.shape[0];
  return {static_cast<double*>(rows) + chain * length, static_cast<size_t>(length)};
}

// Returns the Error that `action` throws, or null. OutOfMemory is rethrown, since it is not the fault of a position.
std::exception_ptr error_of(const auto& action) {
  try {
    action();
    return nullptr;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error&) {
    return std::current_exception();
  }
}

bool is_bad_matrix(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const linalg::BadMatrix&) {
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Leapfrog::Leapfrog(const Target& target, int64_t chains, bool dense, bool eager) {
  const auto spec = [&](const Shape& shape) {
    return TensorSpec::row_major(target.caller(), shape, DType::f64, target.device());
  };
  const TensorSpec rows = spec({chains, target.size()});
  inputs = {rows, rows, rows, spec({chains, 1}), dense ? spec({chains, target.size(), target.size()}) : rows};
  outputs = {rows, rows, rows, rows, spec({chains}), spec({chains})};
  function = [&target](const std::vector<Tensor>& arguments) { return take_step(target, arguments); };
  if (eager) return;

  std::vector<Tensor> placeholders;
  placeholders.reserve(inputs.size());
  for (const TensorSpec& input : inputs) placeholders.push_back(make_placeholder(input));
  replay.emplace(function, placeholders);
  if (replay->writes_variables()) {
    fail(
        "{}: the log-density writes a Variable or draws random numbers, but must depend only on its parameters; put "
        "any model in eval mode",
        target.caller());
  }
  function = *replay;
}

// Finds the chains that made a step throw. It repeats the step with only some of the chains, while the others rest at
// the start. So it works for every op and every device, and costs nothing until a step fails.
class Integrator::Trial {
 public:
  // A step that throws leaves its inputs as they were.
  explicit Trial(Integrator& integrator) : integrator_(integrator), errors_(integrator.mistakes_.size()) {
    for (int64_t chain = 0; chain < std::ssize(errors_); ++chain) {
      const Particle particle = integrator.particle(chain);
      Saved& saved = saved_.emplace_back(Saved{.half_step = particle.half_step});
      saved.point.take(particle);
      copy(particle.momentum, saved.momentum);
    }
  }

  // Finds the errors of a range of chains, by bisection.
  void search(size_t begin, size_t end) {
    if (end - begin == 1) {
      errors_[begin] = error_of([&] { step_only(begin, end); });
      return;
    }
    const size_t middle = std::midpoint(begin, end);
    for (const auto& [from, to] : {std::pair(begin, middle), std::pair(middle, end)}) {
      if (to - from == 1 || error_of([&] { step_only(from, to); })) search(from, to);
    }
  }

  // Takes the step for the chains in a range that have no error.
  void step_only(size_t begin, size_t end) {
    for (size_t chain = 0; chain < saved_.size(); ++chain) {
      const Particle particle = integrator_.particle(static_cast<int64_t>(chain));
      if (chain >= begin && chain < end && !errors_[chain]) {
        saved_[chain].point.place(particle);
        std::ranges::copy(saved_[chain].momentum, particle.momentum.begin());
        particle.half_step = saved_[chain].half_step;
      } else {
        std::ranges::copy(integrator_.start_, particle.position.begin());
        particle.rest();
      }
    }
    integrator_.run();
  }

  const std::vector<std::exception_ptr>& errors() const { return errors_; }

 private:
  struct Saved {
    Point point;
    Vector momentum;
    double half_step;
  };

  Integrator& integrator_;
  std::vector<Saved> saved_;
  std::vector<std::exception_ptr> errors_;
};

Integrator::Integrator(const Leapfrog& leapfrog, ConstRow start)
    : leapfrog_(leapfrog), start_(start), mistakes_(leapfrog.inputs[0].shape[0]) {
  const auto zeroed = [&](const TensorSpec& spec) {
    return std::memset(memory_.emplace_back(allocate(on_host(spec))).node().data, 0, spec.bytes());
  };
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = zeroed(leapfrog.inputs[i]);
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i] = i < carried ? inputs_[i] : zeroed(leapfrog.outputs[i]);
  if (leapfrog.replay) in_place_ = leapfrog.replay->in_place(carried);
}

Particle Integrator::particle(int64_t chain) const {
  const auto output = [&](size_t i) { return row_of(outputs_[i], leapfrog_.outputs[i], chain); };
  return {.position = output(Leapfrog::position),
          .momentum = output(Leapfrog::momentum),
          .gradient = output(Leapfrog::gradient),
          .velocity = output(Leapfrog::velocity),
          .log_density = output(Leapfrog::log_density)[0],
          .twice_kinetic_energy = output(Leapfrog::twice_kinetic_energy)[0],
          .half_step = static_cast<double*>(inputs_[Leapfrog::half_step])[chain]};
}

void Integrator::set_inverse_mass(int64_t chain, ConstRow values) {
  const Row row = row_of(inputs_[Leapfrog::inverse_mass], leapfrog_.inputs[Leapfrog::inverse_mass], chain);
  std::ranges::copy(values, row.begin());
  inverse_mass_ = Tensor();
}

void Integrator::step() {
  if (std::exchange(has_mistakes_, false)) std::ranges::fill(mistakes_, nullptr);
  const std::exception_ptr error = error_of([&] { run(); });
  if (!error) return;

  const size_t chains = mistakes_.size();
  Trial trial(*this);
  trial.search(0, chains);
  if (std::ranges::count(trial.errors(), std::exception_ptr()) == std::ssize(mistakes_)) std::rethrow_exception(error);
  trial.step_only(0, chains);
  for (size_t chain = 0; chain < chains; ++chain) {
    const std::exception_ptr& own = trial.errors()[chain];
    if (!own) continue;
    particle(static_cast<int64_t>(chain)).log_density = NAN;
    if (!is_bad_matrix(own)) mistakes_[chain] = own;
  }
  has_mistakes_ = true;
}

void Integrator::run() {
  if (!in_place_) return step_through_tensors();
  (*in_place_)(inputs_.data(), outputs_.data());
}

void Integrator::step_through_tensors() {
  const auto input = [&](size_t i) {
    const TensorSpec& spec = leapfrog_.inputs[i];
    return from_buffer(inputs_[i], spec.size(), spec.dtype, spec.shape, spec.device);
  };
  if (!inverse_mass_.defined()) inverse_mass_ = input(Leapfrog::inverse_mass);
  const std::vector<Tensor> results =
      leapfrog_.function({input(Leapfrog::position), input(Leapfrog::momentum), input(Leapfrog::gradient),
                          input(Leapfrog::half_step), inverse_mass_});
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorSpec& spec = results[i].spec();
    if (spec.device == Device::cpu() && spec.is_contiguous()) {
      std::memcpy(outputs_[i], results[i].node().data, spec.bytes());
    } else {
      copy_elements(spec, results[i].node().data, on_host(leapfrog_.outputs[i]), outputs_[i]);
    }
  }
}

}  // namespace reel::prob::mcmc
