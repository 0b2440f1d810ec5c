#include "reel/prob/mcmc/integrator.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "reel/core/allocator.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/executor.h"
#include "reel/ops/creation.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::prob::mcmc {
namespace {

constexpr size_t carried = Leapfrog::velocity;  // The outputs that take the place of inputs.

TensorSpec on_host(TensorSpec spec) {
  spec.device = Device::cpu();
  return spec;
}

Row row_of(void* rows, const TensorSpec& spec, int64_t chain) {
  const int64_t length = spec.size() / spec.shape[0];
  return {static_cast<double*>(rows) + chain * length, static_cast<size_t>(length)};
}

bool can_run_in_place(const Leapfrog& leapfrog) {
  return leapfrog.graph && !Interceptor::any_active() && leapfrog.graph->closure().variables.empty() &&
         graph::device_of(leapfrog.graph->optimized()) == Device::cpu();
}

// The Error that `action` throws, or null. A lack of memory is no fault of a position, and goes on.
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

// The search for the chains that made a step throw. It takes the step again with only some of them, while the others
// rest at the start. So it serves every op and every device, and costs nothing until a step fails.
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

  // The step of those chains of a range that have no error.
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
  if (can_run_in_place(leapfrog)) {
    kernel_ = graph::compile(leapfrog.graph->optimized(), {.first_input = 0, .first_output = 0, .count = carried});
    arena_ = backend_for(Device::cpu()).allocator().allocate(std::max<size_t>(kernel_.scratch_bytes, 1));
  }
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
  if (!kernel_.run) return step_through_tensors();
  kernel_.run({inputs_.data(), outputs_.data(), arena_.data()});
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
