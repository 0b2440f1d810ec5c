#include "reel/ops/random.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numbers>
#include <utility>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/rounding.h"
#include "reel/ops/sorting.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

void check_random_uniform(const Call& call) {
  require_ndim(call, 0, 1, max_ndim);
  require_input(call, 0, call.result(with_size(call[0].shape(), -1, 2), DType::i64));
  const DType dtype = call.attrs.as<RandomAttrs>().dtype;
  if (dtype != DType::f32 && dtype != DType::f64) fail("{}: it draws f32 or f64, not {}", call.op.name, dtype);
}

Tensor fresh_state(int64_t seed, Device device) { return tensor({seed, int64_t{0}}, DType::i64, device); }

// Draws values in [0, 1), in the compute dtype of `dtype`.
Tensor draw(std::string_view caller, const Shape& shape, DType dtype, Device device) {
  const TensorSpec spec = TensorSpec::row_major(caller, shape, dtype, device);
  if (!is_floating(dtype)) fail("{}: {} is not floating-point; for whole numbers use random::integers", caller, dtype);
  const Attrs attrs = RandomAttrs{spec.size(), compute_dtype(dtype)};
  return reshape(update_variables(prim::random_uniform, {random::state(device)}, {}, attrs)[0], shape);
}

// log(1 - u), for the radius of the Box-Muller transform. The 24 bits of an f32 `u` would end the tails at 5.8 standard
// deviations, and make one value in 2^24 exactly 0. So near 0 and 1, `u` is extended by the last 16 bits of `turn`,
// which the angle can spare.
Tensor log_complement(Tensor u, const Tensor& turn) {
  Tensor rest = 1 - std::move(u);
  if (rest.dtype() == DType::f64) return log(std::move(rest));
  Tensor fine = turn * 0x1p8;
  fine = (floor(fine) - fine) * 0x1p-24;
  const Tensor far = rest < 0x1p-16;
  return minimum(log(std::move(rest) + where(far, fine, 0)), fine);
}

void require_probability(std::string_view caller, double probability) {
  if (std::isnan(probability) || probability < 0 || probability > 1) {
    fail("{}: the probability is {}, but must be from 0 to 1", caller, probability);
  }
}

}  // namespace

// Takes the generator's state. Returns the next state, and f32 or f64 values in [0, 1). Under vmap, each example has a
// state of its own.
constinit const Op prim::random_uniform{
    .name = "random_uniform",
    .arity = 1,
    .attributes = layout_of<RandomAttrs>(),
    .check = check_random_uniform,
    .infer = [](const Call& call) -> Specs {
      const auto [count, dtype] = call.attrs.as<RandomAttrs>();
      Shape values = call[0].shape();
      values[-1] = count;
      return {call.result(call[0].shape(), DType::i64), call.result(values, dtype)};
    },
    .batch = batching::over_leading_axes,
};

void random::seed(uint64_t value) {
  for (const Device device : devices_in_use()) seed(value, device);
}

void random::seed(uint64_t value, Device device) {
  state(device).assign(fresh_state(static_cast<int64_t>(value), device));
}

Variable random::state(Device device) {
  // The CPU's state is made first, and seeds the others. The states are never destroyed, so that they work at exit.
  static auto& mutex = *new std::mutex;
  static auto& states = *new std::vector<Variable>;
  const std::scoped_lock lock(mutex);
  if (const auto found = std::ranges::find(states, device, &Variable::device); found != states.end()) return *found;
  const Interceptor::Bypass bypass;  // The first use may be in a traced function, which must not record this.
  if (states.empty()) states.emplace_back(fresh_state(0, Device::cpu()));
  if (device != Device::cpu()) states.emplace_back(fresh_state(states[0].value().to_vector<int64_t>()[0], device));
  return states.back();
}

Tensor random::uniform(const Shape& shape, DType dtype, Device device) {
  return is_half(dtype) ? uniform(shape, 0, 1, dtype, device) : draw("random::uniform", shape, dtype, device);
}

Tensor random::uniform(const Shape& shape, double low, double high, DType dtype, Device device) {
  if (!std::isfinite(high - low) || low > high) {
    fail("random::uniform: the range from {} to {} is reversed or not finite", low, high);
  }
  if (is_floating(dtype) && (std::max(-low, high) > finfo(dtype).max || high - low > finfo(compute_dtype(dtype)).max)) {
    fail("random::uniform: the range from {} to {} does not fit {}", low, high, dtype);
  }
  const Tensor values = (draw("random::uniform", shape, dtype, device) * (high - low) + low).astype(dtype);
  // A value that rounds up to `high` is replaced with `low`, which rounding has made too rare. But if the floats are
  // denser near `low`, as they are near 0, that would make `low` far too common. The float below `high` is used then.
  if (2 * std::abs(low) >= std::abs(high)) return where(values < high, values, low);
  return minimum(values, nextafter(full({}, high, dtype, device), low));
}

Tensor random::normal(const Shape& shape, DType dtype, Device device) { return normal(shape, 0, 1, dtype, device); }

Tensor random::normal(const Shape& shape, double mean, double stddev, DType dtype, Device device) {
  if (std::isnan(stddev) || stddev < 0) {
    fail("random::normal: the standard deviation is {}, but must be at least 0", stddev);
  }
  // The Box-Muller transform.
  Tensor u = draw("random::normal", shape, dtype, device), turn = draw("random::normal", shape, dtype, device);
  Tensor radius = sqrt(-2 * log_complement(std::move(u), turn));
  Tensor values = std::move(radius) * cos(2 * std::numbers::pi * std::move(turn));
  return (mean == 0 && stddev == 1 ? std::move(values) : std::move(values) * stddev + mean).astype(dtype);
}

Tensor random::integers(const Shape& shape, int64_t low, int64_t high, DType dtype, Device device) {
  return detail::random_integers(shape, low, high, dtype, device);
}

Tensor detail::random_integers(const Shape& shape, Scalar low, Scalar high, DType dtype, Device device) {
  // With 53 random bits, no number in a range of 2^40 is favoured by more than one part in 8192.
  const Int128 start = to_int128(low), stop = to_int128(high);
  if (start >= stop || stop - start > Int128{1} << 40) {
    fail("random::integers: the range from {} to {} must hold from 1 to 2^40 numbers", low.to_string(),
         high.to_string());
  }
  const Scalar last = to_scalar(stop - 1);
  if (dtype == DType::boolean ? start < 0 || stop > 2 : !low.fits(dtype) || !last.fits(dtype)) {
    fail("random::integers: the range from {} to {} does not fit {}", low.to_string(), high.to_string(), dtype);
  }
  Tensor offsets =
      (draw("random::integers", shape, DType::f64, device) * to_scalar(stop - start)).astype(last.default_dtype());
  return (std::move(offsets) + low).astype(dtype);
}

Tensor random::bernoulli(const Shape& shape, double probability, Device device) {
  require_probability("random::bernoulli", probability);
  // The 24 bits of f32 are enough while they hold the rarer outcome's probability to one part in 2^14.
  const double rarer = std::min(probability, 1 - probability);
  return draw("random::bernoulli", shape, rarer > 0 && rarer < 0x1p-10 ? DType::f64 : DType::f32, device) < probability;
}

Tensor random::permutation(int64_t count, Device device) {
  return argsort(draw("random::permutation", {count}, DType::f64, device));
}

Tensor dropout(const Tensor& x, double probability) {
  require_floating("dropout", x.spec());
  require_probability("dropout", probability);
  if (probability == 0) return x;
  const Tensor scale = full({}, probability == 1 ? 0 : 1 / (1 - probability), compute_dtype(x.dtype()), x.device());
  return (x * where(random::bernoulli(x.shape(), probability, x.device()), 0, scale)).astype(x.dtype());
}

}  // namespace reel
