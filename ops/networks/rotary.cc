#include <cmath>

#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/attention.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/slicing.h"
#include "reel/ops/trigonometry.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

constexpr std::string_view caller = "rotary_embedding";

Tensor frequencies_for(const TensorSpec& x, const RotaryOptions& options) {
  const int64_t pairs = x.shape[-1] / 2;
  if (const Tensor& given = options.frequencies; given.defined()) {
    if (given.ndim() != 1 || given.size() > pairs) {
      fail("{}: the frequencies are {}, but for {} must be a vector of at most {}", caller, given.spec(), x, pairs);
    }
    return given.astype(DType::f64);
  }
  if (x.shape[-1] % 2 != 0) fail("{}: the last axis of {} must have an even size", caller, x);
  if (!(options.base > 0)) fail("{}: the base is {}, but must be above 0", caller, options.base);
  return exp(arange(pairs, DType::f64, x.device) * (-std::log(options.base) / static_cast<double>(pairs)));
}

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
  require_floating(caller, x.spec());
  Tensor places = positions;
  while (positions.ndim() == 2 && places.ndim() < x.ndim() - 1) places = expand_dims(places, 1);
  if (x.ndim() == 0 || !broadcasts_to(followed_by(places.shape(), {1}), with_size(x.shape(), -1, 1))) {
    fail("{}: the positions {} must broadcast to {} without its last axis", caller, positions.spec(), x.spec());
  }
  // In f32, the angle at position 100,000 would have only two decimals.
  const Tensor angles = expand_dims(places.astype(DType::f64), -1) * frequencies_for(x.spec(), options);
  const Tensor wide = in_compute_dtype(x), c = cos(angles).astype(wide.dtype()), s = sin(angles).astype(wide.dtype());
  const int64_t pairs = angles.shape()[-1];
  const Tensor a = slice(wide, -1, options.interleaved ? Slice(0, 2 * pairs, 2) : Slice(0, pairs));
  const Tensor b = slice(wide, -1, options.interleaved ? Slice(1, 2 * pairs, 2) : Slice(pairs, 2 * pairs));
  std::vector<Tensor> parts{a * c - b * s, b * c + a * s};
  if (options.interleaved) parts = {flatten(stack(parts, -1), -2)};
  if (2 * pairs < x.shape()[-1]) parts.push_back(slice(wide, -1, Slice(2 * pairs, {})));
  return concat(parts, -1).astype(x.dtype());
}

}  // namespace reel
