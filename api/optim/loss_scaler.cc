#include "reel/optim/loss_scaler.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/graph/control_flow.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"

namespace reel::optim {
namespace {

// Gives whether all are finite. x * 0 is 0 for a finite x and otherwise NaN, so one sum, which fuses with the division,
// tells for a whole gradient.
Tensor unscale(Gradients& gradients, const Tensor& scale) {
  const inspection::Unchecked unchecked;
  Tensor spoilt = zeros_like(scale);
  for (Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    gradient = (gradient / scale).astype(gradient.dtype());
    spoilt += sum(gradient * 0).astype(DType::f32);
  }
  return spoilt == 0;
}

}  // namespace

LossScaler::LossScaler(const LossScalerOptions& options)
    : options_(options), scale_(tensor(options.init_scale), {.trainable = false}), good_steps_(tensor(0)) {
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
  auto found = optimizer.loss_and_gradients(compute_loss, scale);

  const Tensor finite = unscale(found.gradients, scale);
  cond(finite, [&] { optimizer.apply(found.gradients); }, [] {});

  const inspection::Unchecked unchecked;  // A scale that overflows is not taken.
  const Tensor good_steps = where(finite, good_steps_ + 1, 0);
  const Tensor due = good_steps == options_.growth_interval;
  const Tensor wanted =
      where(finite, where(due, scale * options_.growth_factor, scale), scale * options_.backoff_factor);
  scale_.assign(where(logical_and(isfinite(wanted), wanted > 0), wanted, scale));
  good_steps_.assign(where(due, 0, good_steps));
  return found.loss;
}

double LossScaler::scale() const { return scale_.value().item<double>(); }

}  // namespace reel::optim
