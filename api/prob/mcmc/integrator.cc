#include "reel/prob/mcmc/integrator.h"

#include <cstring>

#include "reel/core/allocator.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/graph/executor.h"
#include "reel/ops/creation.h"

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

}  // namespace

Integrator::Integrator(const Leapfrog& leapfrog) : leapfrog_(leapfrog) {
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
