#include "reel/optim/terms.h"

#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/arithmetic.h"

namespace reel::optim {

Tensor element(const Tensor& vector, size_t i) {
  if (Interceptor::any_active()) return vector[i];
  return make_view(vector, {.dtype = vector.dtype(), .device = vector.device()},
                   static_cast<int64_t>(i) * vector.strides()[0]);
}

Tensor with_weight_decay(const Tensor& gradient, const Variable& parameter, double weight_decay) {
  const DType dtype = compute_dtype(parameter.dtype());
  if (weight_decay == 0) return gradient.astype(dtype);
  return weight_decay * parameter.value().astype(dtype) + gradient.astype(dtype);
}

}  // namespace reel::optim
