#include "reel/prob/bijector.h"

#include "reel/core/fail.h"
#include "reel/ops/cumulative.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/rounding.h"
#include "reel/ops/slicing.h"
#include "reel/prob/terms.h"

namespace reel::prob {

struct detail::BijectorRecord {
  Signature signature;
  int64_t event_ndim = 0;
  Formula<Tensor> forward, inverse, log_det_jacobian, misses;
};

namespace {

using namespace detail;

constexpr BijectorRecord identity_record{
    .signature = {"Bijector::identity"},
    .forward = [](In x) { return x; },
    .inverse = [](In y) { return y; },
    .log_det_jacobian = [](In x) { return zeros_like(x); },
    .misses = [](In y) { return isinf(y); },
};

constexpr BijectorRecord affine_record{
    .signature = {"Bijector::affine", {{{"loc", &domain::real}, {"scale", &domain::positive}}}},
    .forward = [](In x, In loc, In scale) { return loc + scale * x; },
    .inverse = [](In y, In loc, In scale) { return (y - loc) / scale; },
    .log_det_jacobian = [](In, In, In scale) { return log(scale); },
    .misses = [](In y) { return isinf(y); },
};

constexpr BijectorRecord positive_record{
    .signature = {"Bijector::positive"},
    .forward = [](In x) { return exp(x); },
    .inverse = [](In y) { return log(y); },
    .log_det_jacobian = [](In x) { return x; },
    .misses = [](In y) { return domain::positive.excludes(y); },
};

// The distance from `end` to the next normal number towards `other`.
Tensor margin(In end, In other) {
  const Tensor from = stop_gradient(end);
  return maximum(abs(nextafter(from, stop_gradient(other)) - from), finfo(end.dtype()).smallest_normal);
}

constexpr BijectorRecord interval_record{
    .signature = {"Bijector::interval", {{{"low", &domain::real}, {"high", &domain::real}}}, low_below_high},
    .forward =
        [](In x, In low, In high) {
          // Measuring from the nearer end keeps the precision close to that end.
          const Tensor y = where(x < 0, low + (high - low) * sigmoid(x), high - (high - low) * sigmoid(-x));
          return clip(y, low + margin(low, high), high - margin(high, low));
        },
    .inverse = [](In y, In low, In high) { return log(y - low) - log(high - y); },
    .log_det_jacobian = [](In x, In low, In high) { return log(high - low) + log_sigmoid(x) + log_sigmoid(-x); },
    .misses = [](In y, In low, In high) { return logical_or(y <= low, y >= high); },
};

// The log-odds against each of the `count` breaks that cut the stick into equal pieces.
Tensor even_breaks(int64_t count, In like) { return log(arange(count, 0, -1, like.dtype(), like.device())); }

Tensor log_pieces(In x) {
  const Tensor logits = x - even_breaks(x.shape()[-1], x);
  const Tensor left = cumulative_sum(log_sigmoid(-logits), -1, {.include_initial = true});
  const Tensor last_takes_all = zeros(joined(without_last(x.shape(), 1), {1}), x.dtype(), x.device());
  return left + concat({log_sigmoid(logits), last_takes_all}, -1);
}

constexpr BijectorRecord simplex_record{
    .signature = {"Bijector::simplex"},
    .event_ndim = 1,
    .forward = [](In x) { return maximum(exp(log_pieces(x)), finfo(x.dtype()).smallest_normal); },
    .inverse =
        [](In y) {
          // The rest of the stick is summed from the end, since one minus the pieces so far would lose small pieces.
          const int64_t count = y.shape()[-1] - 1;
          const Tensor left = flip(cumsum(flip(slice(y, -1, Slice(1, count + 1)), -1), -1), -1);
          const Tensor x = log(slice(y, -1, Slice(0, count))) - log(left) + even_breaks(count, y);
          return where(expand_dims(sum_is_not_one(y), -1), not_a_number, x);
        },
    .log_det_jacobian = [](In x) { return sum(log_pieces(x), -1); },
    .misses = [](In y) { return logical_or(any(y <= 0, -1), sum_is_not_one(y)); },
};

Shape shape_of(const Operand& x) { return x.number() ? Shape{} : x.tensor().shape(); }

Tensor evaluate(const Formula<Tensor>& formula, const Parameters& parameters, const Operand& x, const Shape& shape) {
  const Placement place = parameters.placed(Placement(x));
  const Resolved resolved = parameters.resolve(place.dtype(), place.device());
  Tensor result = formula(as_tensor(x, place.dtype(), place.device()), resolved.values);
  if (is_floating(result.dtype())) result = resolved.marked(std::move(result));
  return result.shape() == shape ? result : broadcast_to(result, shape);
}

}  // namespace

Bijector::Bijector(const BijectorRecord& record, Parameters::List parameters)
    : record_(&record), parameters_(record.signature, std::move(parameters)) {}

Bijector Bijector::identity() { return Bijector(identity_record); }
Bijector Bijector::positive() { return Bijector(positive_record); }
Bijector Bijector::simplex() { return Bijector(simplex_record); }

Bijector Bijector::affine(Parameter loc, Parameter scale) {
  return Bijector(affine_record, {std::move(loc), std::move(scale)});
}

Bijector Bijector::interval(Parameter low, Parameter high) {
  return Bijector(interval_record, {std::move(low), std::move(high)});
}

Tensor Bijector::forward(const Operand& x) const {
  return evaluate(record_->forward, parameters_, x, forward_shape(shape_of(x)));
}

Tensor Bijector::inverse(const Operand& y) const {
  return evaluate(record_->inverse, parameters_, y, inverse_shape(shape_of(y)));
}

Tensor Bijector::log_det_jacobian(const Operand& x) const {
  return evaluate(record_->log_det_jacobian, parameters_, x, without_last(forward_shape(shape_of(x)), event_ndim()));
}

Tensor Bijector::misses(const Operand& y) const {
  return evaluate(record_->misses, parameters_, y, without_last(inverse_shape(shape_of(y)), event_ndim()));
}

Shape Bijector::forward_shape(const Shape& x) const { return broadcast(x, 1); }
Shape Bijector::inverse_shape(const Shape& y) const { return broadcast(y, -1); }

Shape Bijector::broadcast(const Shape& shape, int64_t growth) const {
  std::optional<Shape> result = broadcast_shapes(shape, parameters_.batch_shape());
  if (!result) {
    fail("{}: cannot broadcast the shape {} with that of the parameters, {}", name(), shape, parameters_.batch_shape());
  }
  if (event_ndim() == 0) return *result;
  if (shape.ndim() == 0 || shape[-1] + growth < 0) fail("{}: it maps vectors, but the shape is {}", name(), shape);
  (*result)[-1] += growth;
  return *result;
}

int64_t Bijector::event_ndim() const { return record_->event_ndim; }
std::string_view Bijector::name() const { return record_->signature.name; }

}  // namespace reel::prob
