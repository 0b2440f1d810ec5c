#include "reel/prob/distribution.h"

#include <algorithm>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/graph/control_flow.h"
#include "reel/graph/replay.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/real_functions.h"
#include "reel/prob/density.h"
#include "reel/prob/family_record.h"
#include "reel/prob/signature.h"
#include "reel/prob/stirling.h"
#include "reel/prob/terms.h"

namespace reel::prob {
namespace {

using namespace detail;

DType working_dtype(const FamilyRecord& record, const Placement& place) {
  return record.wide ? DType::f64 : place.dtype();
}

Tensor evaluate(const FamilyRecord& record, const Parameters& parameters, const Formula<>& formula, int64_t axes) {
  const Placement place = parameters.placed({});
  const Resolved resolved = parameters.resolve(working_dtype(record, place), place.device());
  Shape shape = parameters.batch_shape();
  for (int64_t i = 0; i < axes; ++i) shape.push_back(parameters.length());
  return broadcast_to(resolved.marked(formula(resolved.values), axes).astype(place.dtype()), shape);
}

bool has_small_sizes(const FamilyRecord& record, const Parameters& parameters, In value) {
  constexpr Domain small{.description = "small", .high = large_size, .has_high = true};
  if (!record.small_log_rest) return false;
  for (size_t i = 0; i < record.sizes; ++i) {
    if (!parameters.is_known_within(i, small)) return false;
  }
  return record.sizes > 0 || small.is_known_to_contain(value);
}

// On a synchronous device, a graph decides at run time whether it needs the costlier formula. The usual formula stays
// outside that branch, where its constants can be folded.
Tensor log_rest_of_any_size(const FamilyRecord& record, Zeros* zeros, In x, const Tensors& values) {
  if (!record.small_log_rest || !graph::is_tracing() || backend_for(x.device()).is_asynchronous()) {
    return record.log_rest(zeros, x, values);
  }
  const auto is_large = [](In size) { return size.ndim() == 0 ? size > large_size : any(size > large_size); };
  Tensor large = is_large(record.sizes == 0 ? x : values[0]);
  for (size_t i = 1; i < record.sizes; ++i) large = logical_or(large, is_large(values[i]));
  Zeros same = *zeros;  // Both formulas have the same zeros, so only one of them needs to record them.
  const Tensor usual = record.small_log_rest(zeros, x, values);
  const auto careful = [&] { return record.log_rest(&same, x, values); };
  return where(large, cond(large, careful, [&] { return repeated_zero(usual.spec()); }), usual);
}

// Unless `factored` is set, the result's `log` is the whole log-density.
Density density_at(const FamilyRecord& record, const Parameters& parameters, const Operand& value, bool factored) {
  const Placement place = parameters.placed(Placement(value));
  const DType dtype = working_dtype(record, place);
  const Resolved resolved = parameters.resolve(dtype, place.device());
  Tensor x = as_tensor(value, dtype, place.device());
  const Domain& support = *record.support;

  // In a graph, the host can read a captured tensor, but not that tensor's conversion to f64.
  const Tensor readable = dtype == DType::f64 && !value.number() && !is_on_host(x) ? value.tensor() : x;
  const Tensor outside = support.is_known_to_contain(readable) ? Tensor() : support.excludes(x);
  if (outside.defined()) x = where(outside, support.whole ? 0.0 : 0.5, x);

  Density result;
  if (record.log_prob) {
    result.log = record.log_prob(x, resolved.values);
  } else {
    Zeros zeros(record.event_ndim, /*has_poles=*/!support.whole);
    Tensor rest = has_small_sizes(record, parameters, readable)
                      ? record.small_log_rest(&zeros, x, resolved.values)
                      : log_rest_of_any_size(record, &zeros, x, resolved.values);
    result = factored ? zeros.density(std::move(rest)) : Density{zeros.log_density(std::move(rest))};
  }
  if (outside.defined()) result.log = where(record.event_ndim == 0 ? outside : any(outside, -1), -infinity, result.log);
  result.log = resolved.marked(std::move(result.log)).astype(place.dtype());
  if (result.factor.defined()) result.factor = broadcast_to(result.factor.astype(place.dtype()), result.log.shape());
  return result;
}

// A draw that would round to an end of the support, where the density may be 0 or infinite, stays just inside it.
Tensor kept_inside(In x, const Domain& support, DType dtype) {
  const FloatInfo limits = finfo(dtype);
  return clip(x, support.low == 0 ? limits.smallest_normal : limits.min,
              support.high == 1 ? 1 - limits.eps / 2 : limits.max);
}

}  // namespace

Tensor Distribution::sample(const Shape& sample_shape) const { return sample_to(joined(sample_shape, batch_shape())); }

Tensor Distribution::sample_to(const Shape& shape) const {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("{}: cannot sample in the shape {}, which has a negative size", name(), shape);
  }
  if (!broadcasts_to(batch_shape(), shape)) {
    fail("{}: cannot sample in the shape {}, to which the batch shape {} does not broadcast", name(), shape,
         batch_shape());
  }
  return draw(shape);
}

Tensor Distribution::mean() const { fail("{}: the mean does not exist, or has no closed form", name()); }
Tensor Distribution::variance() const { fail("{}: the variance does not exist, or has no closed form", name()); }
Tensor Distribution::stddev() const { return sqrt(variance()); }

Tensor Distribution::entropy() const {
  fail("{}: the entropy has no closed form; estimate it by the mean of -log_prob over samples", name());
}

Bijector Distribution::bijector() const { fail("{}: no bijector is known that maps onto its support", name()); }

Density Distribution::factored_density(const Operand& value) const { return {log_prob(value)}; }

Density Distribution::factored_density_of(const Distribution& distribution, const Operand& value) {
  return distribution.factored_density(value);
}

void Distribution::check_shape(const Operand& value) const {
  const Shape shape = value.number() ? Shape{} : value.tensor().shape();
  const Shape event = event_shape();
  if (shape.ndim() < event.ndim() || !std::equal(event.begin(), event.end(), shape.end() - event.ndim())) {
    fail("{}: the value has the shape {}, but must end in the event shape {}", name(), shape, event);
  }
  if (!broadcast_shapes(without_last(shape, event.ndim()), batch_shape())) {
    fail("{}: cannot broadcast a value of the shape {} with the batch shape {}", name(), shape, batch_shape());
  }
}

Family::Family(const FamilyRecord& record, Parameters::List parameters)
    : record_(&record), parameters_(record.signature, std::move(parameters)) {}

std::string_view Family::name() const { return record_->signature.name; }
Shape Family::event_shape() const { return record_->event_ndim == 0 ? Shape{} : Shape{parameters_.length()}; }

Tensor Family::log_prob(const Operand& value) const {
  check_shape(value);
  return density_at(*record_, parameters_, value, /*factored=*/false).log;
}

Density Family::factored_density(const Operand& value) const {
  check_shape(value);
  return density_at(*record_, parameters_, value, /*factored=*/true);
}

Tensor Family::draw(const Shape& shape) const {
  const Placement place = parameters_.placed({});
  const Domain& support = *record_->support;
  Resolved resolved = parameters_.resolve(working_dtype(*record_, place), place.device(), /*repair=*/true);
  if (support.whole) std::ranges::transform(resolved.values, resolved.values.begin(), stop_gradient);

  Tensor x = record_->sample(joined(shape, event_shape()), resolved.values);
  // An integer cannot be NaN, so invalid parameters give the first category that is out of range.
  if (!is_floating(x.dtype())) return resolved.valid.defined() ? where(resolved.valid, x, parameters_.length()) : x;
  if (record_->wide && !support.whole) x = kept_inside(x, support, place.dtype());
  return resolved.marked(std::move(x), record_->event_ndim).astype(place.dtype());
}

Tensor Family::mean() const {
  return record_->mean ? evaluate(*record_, parameters_, record_->mean, record_->event_ndim) : Distribution::mean();
}

Tensor Family::variance() const {
  if (!record_->variance) return Distribution::variance();
  return evaluate(*record_, parameters_, record_->variance, record_->event_ndim);
}

Tensor Family::entropy() const {
  return record_->entropy ? evaluate(*record_, parameters_, record_->entropy, 0) : Distribution::entropy();
}

Bijector Family::bijector() const {
  const Domain& support = *record_->support;
  if (support.whole) return Distribution::bijector();
  if (support.high == 1) return record_->event_ndim == 1 ? Bijector::simplex() : Bijector::interval(0, 1);
  return support.low == 0 ? Bijector::positive() : Bijector::identity();
}

Tensor Family::parameter(size_t i) const {
  const Placement place = parameters_.placed({});
  const Resolved resolved = parameters_.resolve(place.dtype(), place.device());
  const int64_t axes = record_->signature.rules[i].axes;
  const Shape event = axes == 0 ? Shape{} : Shape{parameters_.length()};
  return broadcast_to(resolved.marked(resolved.values[i], axes), joined(batch_shape(), event));
}

Tensor Family::form(size_t i) const { return evaluate(*record_, parameters_, record_->forms[i], record_->form_ndim); }

}  // namespace reel::prob
