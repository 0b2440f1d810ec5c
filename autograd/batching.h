// vmap on flat lists of tensors, for the transforms and the ops' rules that build on it.
#pragma once

#include <vector>

#include "reel/autograd/vmap.h"
#include "reel/core/op.h"

namespace reel {

/// A list of tensors. Those that are flagged in `batched` have the axis of examples first.
struct Examples {
  std::vector<Tensor> tensors;
  std::vector<bool> batched;

  /// Broadcasts tensor `i` along the axis of examples, unless it already has that axis.
  void stack(size_t i, int64_t size);
};

/// Runs `function` on `size` examples at once. `batches[i]` holds all the examples of source `i`, or is undefined if
/// the examples share that source.
Examples map_examples(const detail::SourceFunction& function, detail::Sources sources,
                      const std::vector<Tensor>& batches, int64_t size, Randomness randomness);

/// The overload for an op's rule. If `function` draws random numbers, the generator's state is among its inputs.
Examples map_examples(const FlatFunction& function, const Examples& inputs, int64_t size);

/// The inputs of a batched call from `first` on.
Examples examples_of(const Batch& b, size_t first = 0);

}  // namespace reel
