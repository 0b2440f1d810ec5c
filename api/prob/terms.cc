#include "reel/prob/terms.h"

#include <cmath>

#include "reel/ops/dtype_info.h"

namespace reel::prob::detail {

Tensor guarded_log(In x) {
  if (domain::positive.is_known_to_contain(x)) return log(x);
  const Tensor zero = x == 0;
  return where(zero, -infinity, log(where(zero, 1, x)));
}

Tensor guarded_log_complement(In x) {
  const Tensor one = x == 1;
  return where(one, -infinity, log1p(-where(one, 0, x)));
}

double log_floor(DType dtype) { return std::log(finfo(dtype).smallest_normal); }
Tensor floored_log(In x) { return log(where(x == 0, finfo(x.dtype()).smallest_normal, x)); }

Tensor log1p_square(In x) {
  const Tensor size = abs(x);
  const Tensor large = size > 1e9;
  return where(large, 2 * log(where(large, size, 1)), log1p(square(where(large, 0, x))));
}

Tensor sum_is_not_one(In x) { return abs(sum(x, -1) - 1) > 1e-5; }

Tensor keeping_nan(In x, In result) { return where(isnan(x), x, result); }

}  // namespace reel::prob::detail
