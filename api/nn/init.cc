#include "reel/nn/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reel/core/fail.h"
#include "reel/nn/initial_values.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/linalg.h"
#include "reel/ops/random.h"
#include "reel/ops/special_functions.h"
#include "reel/ops/view.h"

namespace reel::nn::init {
namespace {

struct Fans {
  Fans(std::string_view caller, const Variable& weight) {
    require_floating(caller, weight.spec());
    if (weight.ndim() < 2) fail("{}: the weight is {}, but must have at least 2 axes", caller, weight.spec());
    if (weight.size() == 0) return;
    in = static_cast<double>(weight.size()) / static_cast<double>(weight.shape()[0]);
    out = static_cast<double>(weight.size()) / static_cast<double>(weight.shape()[1]);
  }

  double in = 1, out = 1;
};

double xavier_stddev(std::string_view caller, const Variable& weight, double gain) {
  const Fans fans(caller, weight);
  return gain * std::sqrt(2 / (fans.in + fans.out));
}

double kaiming_stddev(std::string_view caller, const Variable& weight, const KaimingOptions& options) {
  const Fans fans(caller, weight);
  return calculate_gain(options.nonlinearity, options.negative_slope) /
         std::sqrt(options.mode == FanMode::fan_in ? fans.in : fans.out);
}

bool is_skipped(const Variable& variable) { return skips_initialization() && !variable.has_value(); }

void centred_uniform(const Variable& weight, double stddev) {
  uniform(weight, -std::numbers::sqrt3 * stddev, std::numbers::sqrt3 * stddev);
}

}  // namespace

void constant(const Variable& variable, Scalar value) {
  variable.assign(full(variable.shape(), value, variable.dtype(), variable.device()));
}

void zeros(const Variable& variable) { constant(variable, 0); }

void ones(const Variable& variable) { constant(variable, 1); }

void uniform(const Variable& variable, double low, double high) {
  if (is_skipped(variable)) return;
  variable.assign(random::uniform(variable.shape(), low, high, variable.dtype(), variable.device()));
}

void normal(const Variable& variable, double mean, double stddev) {
  if (is_skipped(variable)) return;
  variable.assign(random::normal(variable.shape(), mean, stddev, variable.dtype(), variable.device()));
}

// Samples by inverting the cumulative distribution function.
void trunc_normal(const Variable& variable, double mean, double stddev, double low, double high) {
  require_floating("trunc_normal", variable.spec());
  const double unit = stddev * std::numbers::sqrt2;
  const double first = std::erf((low - mean) / unit), last = std::erf((high - mean) / unit);
  if (!(stddev > 0 && last - first > 1e-12)) {
    fail("trunc_normal: a normal distribution of mean {} and stddev {} has almost no values from {} to {}", mean,
         stddev, low, high);
  }
  if (is_skipped(variable)) return;
  const Tensor shares =
      random::uniform(variable.shape(), std::nextafter(first, last), last, DType::f64, variable.device());
  variable.assign(clip(erfinv(shares) * unit + mean, low, high).astype(variable.dtype()));
}

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::tanh: return 5.0 / 3;
    case Nonlinearity::relu: return std::numbers::sqrt2;
    case Nonlinearity::leaky_relu: return std::sqrt(2 / (1 + negative_slope * negative_slope));
    case Nonlinearity::selu: return 0.75;
    default: return 1;
  }
}

void xavier_uniform(const Variable& weight, double gain) {
  centred_uniform(weight, xavier_stddev("xavier_uniform", weight, gain));
}

void xavier_normal(const Variable& weight, double gain) {
  normal(weight, 0, xavier_stddev("xavier_normal", weight, gain));
}

void kaiming_uniform(const Variable& weight, const KaimingOptions& options) {
  centred_uniform(weight, kaiming_stddev("kaiming_uniform", weight, options));
}

void kaiming_normal(const Variable& weight, const KaimingOptions& options) {
  normal(weight, 0, kaiming_stddev("kaiming_normal", weight, options));
}

// `qr` leaves no negative number on the diagonal of r, which makes q uniform among orthogonal matrices.
void orthogonal(const Variable& weight, double gain) {
  const auto columns = static_cast<int64_t>(Fans("orthogonal", weight).in);
  if (weight.size() == 0 || is_skipped(weight)) return;
  const int64_t rows = weight.shape()[0];
  const Shape tall{std::max(rows, columns), std::min(rows, columns)};
  const Tensor q = linalg::qr(random::normal(tall, compute_dtype(weight.dtype()), weight.device())).q;
  weight.assign(reshape((rows < columns ? transpose(q) : q) * gain, weight.shape()).astype(weight.dtype()));
}

}  // namespace reel::nn::init
