#include "reel/prob/terms.h"

#include "reel/ops/index_tensors.h"

namespace reel::prob::detail {

Tensor guarded_log(In x) {
  if (is_on_host(x) && !domain::positive.first_stray(x)) return log(x);
  const Tensor zero = x == 0;
  return where(zero, -infinity, log(where(zero, 1, x)));
}

Tensor guarded_log_complement(In x) {
  const Tensor one = x == 1;
  return where(one, -infinity, log1p(-where(one, 0, x)));
}

Tensor weighted(In weight, In logarithm) {
  if (is_on_host(logarithm) && !domain::real.first_stray(logarithm)) return weight * logarithm;
  const Tensor vanishes = logarithm == -infinity;
  const Tensor finite = weight * where(vanishes, 0, logarithm);
  return where(logical_and(vanishes, weight > 0), -infinity,
               where(logical_and(vanishes, weight < 0), infinity, finite));
}

Tensor log1p_square(In x) {
  const Tensor size = abs(x);
  const Tensor large = size > 1e9;
  return where(large, 2 * log(where(large, size, 1)), log1p(square(where(large, 0, x))));
}

Tensor sum_is_not_one(In x) { return abs(sum(x, -1) - 1) > 1e-5; }

Tensor keeping_nan(In x, In result) { return where(isnan(x), x, result); }

}  // namespace reel::prob::detail
