#include "reel/optim/sgld.h"

#include <cmath>
#include <limits>

#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"
#include "reel/ops/real_functions.h"
#include "reel/optim/terms.h"
#include "reel/sharding/shards.h"

namespace reel::optim {
namespace {

// All ranks have the same random stream. So each draws the whole parameter's noise, or all shards would get the same.
Tensor noise_for(const Variable& parameter, DType dtype) {
  const auto sharded = sharding::find_shard(parameter);
  const Tensor noise = random::normal(sharded ? sharded->layout.shape : parameter.shape(), dtype, parameter.device());
  return sharded ? sharded->layout.shard_of(noise) : noise;
}

}  // namespace

SGLD::SGLD(std::vector<Variable> parameters, const SGLDOptions& options)
    : SGLD(one_group(std::move(parameters), options)) {}

SGLD::SGLD(const std::vector<Group<SGLDOptions>>& groups) : Optimizer("SGLD", groups), options_(options_of(groups)) {
  for (const SGLDOptions& options : options_) {
    require_in_range("data_size", static_cast<double>(options.data_size), 1, INFINITY);
    require_in_range("burn_in", static_cast<double>(options.burn_in), 0, INFINITY);
    require_in_range("temperature", options.temperature, 0, INFINITY);
    require_in_range("preconditioner_decay", options.preconditioner_decay, 0, 1);
    require_in_range("eps", options.eps, std::numeric_limits<float>::min(), INFINITY);
    if (options.precondition && mean_squares_.empty()) mean_squares_ = make_slots("square_avg");
  }
  // If the mean squares started at 0, a first gradient that happens to be small would cause huge noise.
  for (const Variable& mean : mean_squares_) mean.assign(ones_like(mean));
}

void SGLD::update(const Gradients& gradients, const Step& step) {
  const SGLDOptions& options = options_[step.group];
  for (const size_t i : step.positions) {
    const Tensor gradient = gradients[i].astype(compute_dtype(gradients[i].dtype()));
    Tensor size = step.rate.astype(gradient.dtype());
    if (options.precondition) {
      const double decay = options.preconditioner_decay;
      mean_squares_[i].assign(decay * mean_squares_[i] + (1 - decay) * square(gradient));
      size = size / (sqrt(mean_squares_[i]) + options.eps);
    }
    Tensor change = (0.5 * static_cast<double>(options.data_size)) * size * gradient;
    if (options.temperature > 0) {
      const Tensor noise = noise_for(parameters()[i], gradient.dtype());
      change = change + where(element(step.counts, i) > options.burn_in, sqrt(options.temperature * size) * noise, 0);
    }
    parameters()[i].assign_subtract(std::move(change));
  }
}

}  // namespace reel::optim
