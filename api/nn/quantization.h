// Converting a model's weights to 8 or 4 bits.
#pragma once

#include <functional>
#include <string>

#include "reel/nn/module.h"
#include "reel/ops/quantization.h"

#pragma GCC visibility push(default)

namespace reel::nn {

/// Quantizes the weight of each Linear and each Embedding in the model. With `chosen`, it does so only for the layers
/// whose path, such as "blocks.0.mlp.up", it accepts. A layer that is tied to one of those is quantized with it.
///
/// A layer's `weight` is replaced by the codes, and it gains `weight_ranges` and `weight_format`. None is a parameter.
/// Copies of the model that were made before keep the old weights. To load a quantized model, first quantize one that
/// was constructed under SkipInitialization, with the same options.
void quantize(Module& model, const QuantizeOptions& options = {},
              const std::function<bool(const std::string& path)>& chosen = {});

}  // namespace reel::nn

#pragma GCC visibility pop
