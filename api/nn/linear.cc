#include "reel/nn/linear.h"

#include "reel/nn/initial_values.h"

namespace reel::nn {

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : MatrixLayer(initial_weight("Linear", {out_features, in_features}, options.dtype)),
      bias(initial_bias(weight, options.bias)) {}

Tensor Linear::operator()(const Tensor& x) const try { return multiply(x, value_if_any(bias)); } catch (Error& error) {
  detail::rethrow_in_layer(error, *this, "Linear", weight);
}

}  // namespace reel::nn
