// The interceptor behind vmap.
#pragma once

#include <vector>

#include "reel/autograd/vmap.h"
#include "reel/core/op.h"

namespace reel {

/// Tensors, of which some have the axis of examples in front.
struct Examples {
  std::vector<Tensor> tensors;
  std::vector<bool> batched;

  /// Broadcasts a tensor to have that axis, if it has not.
  void stack(size_t i, int64_t size);
};

/// Runs `function` on `size` examples at once. `batches` has the tensors of the sources that differ between them, and
/// is undefined for the others.
Examples map_examples(const detail::SourceFunction& function, detail::Sources sources,
                      const std::vector<Tensor>& batches, int64_t size, Randomness randomness);

/// The same for an op's rule, whose function gets any random state as an input.
Examples map_examples(const FlatFunction& function, const Examples& inputs, int64_t size);

/// The inputs of a batched call from `first` on.
Examples examples_of(const Batch& b, size_t first = 0);

}  // namespace reel
