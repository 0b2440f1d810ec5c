#include "reel/autograd/jacobian.h"

#include "reel/autograd/batching.h"
#include "reel/autograd/lists.h"
#include "reel/core/fail.h"
#include "reel/ops/grids.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/internal/shapes.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::detail {
namespace {

using Blocks = std::vector<std::vector<Tensor>>;

// Runs a linear function once, batched over all unit vectors of the space that `specs` span. For each spec, returns the
// function's results with an extra first axis that runs over that spec's elements.
Blocks on_unit_vectors(const FlatFunction& linear, const Specs& specs) {
  int64_t count = 0;
  for (const TensorSpec& spec : specs) count += spec.size();
  Examples units;
  std::vector<Slice> ranges;
  int64_t first = 0;
  for (const TensorSpec& spec : specs) {
    const int64_t end = first + spec.size();
    const Tensor ones = eye(count, spec.size(), -first, spec.dtype, spec.device);
    units.tensors.push_back(reshape(ones, batching::with_examples(count, spec.shape)));
    units.batched.push_back(true);
    ranges.emplace_back(std::exchange(first, end), end);
  }
  Examples results = map_examples(linear, units, count);
  Blocks blocks(specs.size());
  for (size_t i = 0; i < results.tensors.size(); ++i) {
    results.stack(i, count);
    for (size_t k = 0; k < specs.size(); ++k) blocks[k].push_back(slice(results.tensors[i], 0, ranges[k]));
  }
  return blocks;
}

Specs floating_results(const std::vector<Tensor>& results) {
  for (const Tensor& result : results) {
    if (!is_floating(result.dtype()))
      fail("jacobian: the function returns {}, which is not floating-point", result.spec());
  }
  return specs_of(results);
}

}  // namespace

Blocks flat_jacobian(const SourceFunction& function, const Sources& sources, DerivativeMode mode) {
  require_differentiable("jacobian", sources);
  const Specs inputs = specs_of(sources);
  Specs outputs;
  Blocks blocks;
  if (mode == DerivativeMode::reverse) {
    Linearization linearization("jacobian", function, sources);
    outputs = floating_results(linearization.take_outputs());
    blocks = on_unit_vectors([&](const auto& units) { return linearization.pull_back(units); }, outputs);
  } else {
    const auto push = [&](const std::vector<Tensor>& units) {
      Duals results = flat_jvp(function, sources, units);
      outputs = floating_results(results.values);
      return std::move(results.tangents);
    };
    const Blocks columns = on_unit_vectors(push, inputs);
    blocks.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (const auto& column : columns) blocks[i].push_back(moveaxis(column[i], 0, outputs[i].ndim()));
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    for (size_t k = 0; k < inputs.size(); ++k) {
      blocks[i][k] = reshape(blocks[i][k], followed_by(outputs[i].shape, inputs[k].shape));
    }
  }
  return blocks;
}

}  // namespace reel::detail
