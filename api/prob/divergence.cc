// kl_divergence: the closed forms within a family, and between families.

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/ops/internal/checks.h"
#include "reel/prob/composite.h"
#include "reel/prob/family_record.h"
#include "reel/prob/stirling.h"
#include "reel/prob/terms.h"

namespace reel::prob {

using namespace detail;

class Divergence {
 public:
  // Returns an undefined tensor if there is no closed form.
  static Tensor between(const Family& p, const Family& q, const Shape& batch) {
    if (p.parameters_.length() != q.parameters_.length() && p.name() == q.name()) {
      fail("kl_divergence: one {} has the length {}, and the other {}", p.name(), p.parameters_.length(),
           q.parameters_.length());
    }
    const Placement place = q.parameters_.placed(p.parameters_.placed({}));
    const Resolved from = p.parameters_.resolve(DType::f64, place.device());
    const Resolved to = q.parameters_.resolve(DType::f64, place.device());
    const Tensor result = p.name() == q.name() ? within_family(*p.record_, from.values, *q.record_, to.values)
                                               : across_families(*p.record_, from.values, q.name(), to.values);
    return result.defined() ? broadcast_to(to.marked(from.marked(result)).astype(place.dtype()), batch) : result;
  }

 private:
  static Tensor within_family(const FamilyRecord& p, const Tensors& from, const FamilyRecord& q, const Tensors& to) {
    if (!p.kl) return {};
    Tensors arguments;
    const auto append = [&](const FamilyRecord& record, const Tensors& values) {
      for (size_t i = 0; i < (p.kl_forms > 0 ? p.kl_forms : values.size()); ++i) {
        arguments.push_back(p.kl_forms > 0 ? record.forms[i](values) : values[i]);
      }
    };
    append(p, from);
    append(q, to);
    return p.kl(arguments);
  }

  // The log-densities of Normal, Exponential and Gamma are linear in statistics whose means the other families know.
  static Tensor across_families(const FamilyRecord& p, const Tensors& from, std::string_view q, const Tensors& to) {
    if (p.support->whole || p.event_ndim > 0 || !p.mean) return {};
    if (q == "Normal") {
      const inspection::Unchecked unchecked;  // The moments need not exist.
      const Tensor &loc = to[0], &scale = to[1];
      const Tensor spread = p.variance(from), centre = p.mean(from);
      const Tensor finite = spread < infinity;
      const Tensor squares = where(finite, spread, 0) + square(where(finite, centre, 0) - loc);
      return where(finite, squares / (2 * square(scale)) + log(scale) + log_sqrt_2pi - p.entropy(from), infinity);
    }
    if (!p.mean_log) return {};
    if (q != "Exponential" && q != "Gamma") return {};
    const Tensor &rate = to.back(), centre = p.mean(from);
    const Tensor finite = centre < infinity, scaled = rate * where(finite, centre, 0);
    const Tensor cross_entropy = q == "Gamma" ? gamma_cross_entropy(p, from, to[0], rate, scaled) : scaled - log(rate);
    return where(finite, cross_entropy - p.entropy(from), infinity);
  }

  // `scaled` is the mean of p times the rate. Where the two means are close, the terms of the usual formula cancel, so
  // another formula is used there.
  static Tensor gamma_cross_entropy(const FamilyRecord& p, const Tensors& from, In a, In rate, In scaled) {
    const Tensor mean_log = p.mean_log(from), close = abs(scaled - a) < 0.5 * a;
    return mean_log + where(close, deviance(a, where(close, scaled, a)) + a * p.jensen_gap(from) + reduced_lgamma(a),
                            scaled - a * (mean_log + log(rate)) + lgamma(a));
  }
};

Tensor kl_divergence(const Distribution& p, const Distribution& q) {
  if (p.event_shape() != q.event_shape()) {
    fail("kl_divergence: the event shapes {} and {} differ", p.event_shape(), q.event_shape());
  }
  const std::optional<Shape> batch = broadcast_shapes(p.batch_shape(), q.batch_shape());
  if (!batch) fail("kl_divergence: cannot broadcast the batch shapes {} and {}", p.batch_shape(), q.batch_shape());

  const auto *p_joint = dynamic_cast<const Independent*>(&p), *q_joint = dynamic_cast<const Independent*>(&q);
  if (p_joint && q_joint && p_joint->reinterpreted_batch_ndims() == q_joint->reinterpreted_batch_ndims()) {
    return sum_last_axes(kl_divergence(p_joint->base_dist(), q_joint->base_dist()),
                         p_joint->reinterpreted_batch_ndims());
  }
  const auto *p_family = dynamic_cast<const Family*>(&p), *q_family = dynamic_cast<const Family*>(&q);
  Tensor result = p_family && q_family ? Divergence::between(*p_family, *q_family, *batch) : Tensor();
  if (!result.defined()) {
    fail(
        "kl_divergence: no closed form is known from {} to {}; estimate it by the mean of p.log_prob(x) - "
        "q.log_prob(x) over samples of p",
        p.name(), q.name());
  }
  return result;
}

}  // namespace reel::prob
