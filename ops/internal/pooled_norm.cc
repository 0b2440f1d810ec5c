#include "reel/ops/internal/pooled_norm.h"

#include "reel/core/dispatch.h"

namespace reel {

constinit const Op fused::pooled_norm{
    .name = "batch_norm_max_pool2d",
    .attributes = layout_of<PooledNormAttrs>(),
    .infer = [](const Call& call) -> Specs {
      const Size2d places = call.attrs.as<PooledNormAttrs>().window.output();
      const int64_t channels = call[0].shape()[1];
      const Shape shape{call[0].shape()[0], channels, places.height, places.width};
      const TensorSpec pooled = call.result(shape, call[0].dtype());
      const TensorSpec statistic = call.result({channels}, call[1].dtype());
      return {
          pooled, statistic, statistic, pooled, call.result(shape, DType::u8), call.result({2, channels}, DType::f64)};
    },
};

constinit const Op fused::pooled_norm_backward{
    .name = "batch_norm_max_pool2d_backward",
    .attributes = layout_of<PooledNormAttrs>(),
    .infer = [](const Call& call) -> Specs {
      const TensorSpec weight = call.result(call[2].shape(), call[2].dtype());
      return {call.result(call[1].shape(), call[1].dtype()), weight, weight};
    },
};

}  // namespace reel
