#include "reel/optim/plateau.h"

#include <algorithm>
#include <cmath>

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/creation.h"

namespace reel::optim {
namespace {

Tensor on_host(Scalar number, DType dtype = DType::i64) { return full({}, number, dtype, Device::cpu()); }

}  // namespace

ReduceOnPlateau::ReduceOnPlateau(const ReduceOnPlateauOptions& options)
    : options_(options),
      best_(on_host(options.maximize ? -INFINITY : INFINITY, DType::f64), {.trainable = false}),
      failures_(on_host(0)),
      cooldown_(on_host(0)) {
  const auto require_below = [](double limit, std::string_view option, double value) {
    if (std::isnan(value) || value < 0 || value >= limit) {
      fail("ReduceOnPlateau: {} is {}, but must be in [0, {})", option, value, limit);
    }
  };
  require_below(1, "factor", options.factor);
  require_below(INFINITY, "patience", options.patience);
  require_below(INFINITY, "threshold", options.threshold);
  require_below(INFINITY, "cooldown", options.cooldown);
  require_below(INFINITY, "min_learning_rate", options.min_learning_rate);
  require_below(INFINITY, "eps", options.eps);
}

bool ReduceOnPlateau::step(Optimizer& optimizer, double metric) const {
  if (Interceptor::any_keeps_ops()) fail("ReduceOnPlateau: step cannot be traced; call it between traced steps");
  const auto best = best_.value().item<double>();
  const double gain = options_.maximize ? metric - best : best - metric;
  const bool improves = gain > options_.threshold * (options_.relative && std::isfinite(best) ? std::abs(best) : 1);
  const auto cooldown = cooldown_.value().item<int64_t>();
  const int64_t failures = improves || cooldown > 0 ? 0 : failures_.value().item<int64_t>() + 1;
  const bool is_due = failures > options_.patience;

  if (improves) best_.assign(on_host(metric, DType::f64));
  failures_.assign(on_host(is_due ? 0 : failures));
  cooldown_.assign(on_host(is_due ? options_.cooldown : std::max<int64_t>(cooldown - 1, 0)));
  if (!is_due) return false;

  bool fell = false;
  for (size_t group = 0; group < optimizer.group_count(); ++group) {
    const double rate = optimizer.learning_rate(group);
    const double lower = std::max(rate * options_.factor, options_.min_learning_rate);
    if (rate - lower <= options_.eps) continue;
    optimizer.set_learning_rate(lower, group);
    fell = true;
  }
  return fell;
}

NamedVariables ReduceOnPlateau::state() const {
  return {{"best", best_}, {"num_bad_epochs", failures_}, {"cooldown_counter", cooldown_}};
}

}  // namespace reel::optim
