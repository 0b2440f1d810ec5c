#include "reel/optim/loss_scaler.h"

#include <cmath>

#include "reel/autograd/journal.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/graph/control_flow.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/random.h"
#include "reel/ops/reduction.h"
#include "reel/optim/gradient_lists.h"
#include "reel/optim/replicas.h"

namespace reel::optim {
namespace {

// Divides the gradients by the scale, and returns whether all are finite. x * 0 is 0 for a finite x and NaN otherwise,
// so one sum tests a whole gradient. That sum fuses with the division.
Tensor unscale(Gradients& gradients, const Tensor& scale) {
  const inspection::Unchecked unchecked;
  Tensor spoilt = zeros_like(scale);
  change_each(gradients, [&](const Tensor& gradient) {
    Tensor unscaled = in_compute_dtype(gradient) / scale;
    spoilt += sum(unscaled * 0).astype(DType::f32);
    return unscaled;
  });
  return spoilt == 0;
}

// The random state is not restored. Otherwise a loss that draws its own examples would draw the same bad ones for ever.
void undo(const std::vector<std::pair<Variable, Tensor>>& writes) {
  for (const auto& [variable, old_value] : writes) {
    if (variable.id() != random::state(variable.device()).id()) variable.assign(old_value);
  }
}

}  // namespace

LossScaler::LossScaler(const LossScalerOptions& options)
    : options_(options),
      scale_(tensor(options.init_scale, DType::f64).astype(DType::f32), {.trainable = false}),
      good_steps_(tensor(0)) {
  const auto require = [](bool holds, std::string_view option, double value, std::string_view range) {
    if (!holds) fail("LossScaler: {} is {}, but must be {}", option, value, range);
  };
  const auto [scale, growth, backoff, interval] = options;
  require(scale > 0 && std::isnormal(static_cast<float>(scale)), "init_scale", scale, "above 0, and fit f32");
  require(growth > 1 && std::isfinite(growth), "growth_factor", growth, "finite and above 1");
  require(backoff > 0 && backoff < 1, "backoff_factor", backoff, "between 0 and 1");
  require(interval > 0, "growth_interval", static_cast<double>(interval), "at least 1");
}

Tensor LossScaler::minimize(Optimizer& optimizer, const std::function<Tensor()>& compute_loss) const {
  {
    const Interceptor::Bypass bypass;  // The move happens once, and is no part of a step that is being traced.
    for (const Variable& state : {scale_, good_steps_}) state.move_to(optimizer.parameters()[0].device());
  }
  const Tensor scale = scale_;
  std::vector<std::pair<Variable, Tensor>>
      writes;  // The old values of what the loss wrote, such as running statistics.
  const auto compute_and_note = [&] {
    Journal journal;
    Tensor loss = compute_loss();
    writes = std::move(journal.before);
    return loss;
  };
  auto found = optimizer.differentiate(compute_and_note, scale);

  Tensor finite = unscale(found.gradients, scale);
  if (const Replicas* replicas = optimizer.replicas_of_shards()) finite = all(replicas->stacked(finite));
  cond(finite, [&] { optimizer.apply(found.gradients); }, [&] { undo(writes); });

  const inspection::Unchecked unchecked;  // The new scale may overflow, and is then discarded.
  const Tensor good_steps = where(finite, good_steps_ + 1, 0);
  const Tensor due = good_steps == options_.growth_interval;
  const Tensor wanted =
      where(finite, where(due, scale * options_.growth_factor, scale), scale * options_.backoff_factor);
  // A run of bad batches must not take the scale so low that the gradients of good batches vanish. A scale below 1 can
  // help only if the loss itself was finite.
  const Tensor lowest = minimum(scale, where(all(isfinite(found.loss)).to(scale.device()), 0x1p-14, 1));
  scale_.assign(where(isfinite(wanted), maximum(wanted, lowest).astype(scale.dtype()), scale));
  good_steps_.assign(where(due, 0, good_steps));
  return found.loss;
}

double LossScaler::scale() const { return scale_.value().item<double>(); }

}  // namespace reel::optim
