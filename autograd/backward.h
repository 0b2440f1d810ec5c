// The backward pass over a History.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "reel/autograd/recording.h"

namespace reel {

/// Where a backward pass starts: a value, and its gradient.
struct Seed {
  ValueId id;
  Tensor gradient;
};

enum class SavedValues : uint8_t { keep, free };

/// Returns the gradient of each source, which is undefined if no seed depends on that source. Runs only the rules that
/// lie between a source and a seed. With SavedValues::free, it removes the history's calls as it goes. The Reach of a
/// seed, or of a rule's result, passes on to the gradients that are computed from it.
std::vector<Tensor> backward(History& history, std::vector<Seed> seeds, std::span<const ValueId> sources,
                             SavedValues saved_values);

/// A streaming backward pass. No source may be the result of a recorded call. `receive` gets each source's position and
/// gradient as soon as no remaining rule can add to that gradient.
void backward(History& history, std::vector<Seed> seeds, std::span<const ValueId> sources, SavedValues saved_values,
              const std::function<void(size_t, Tensor)>& receive);

}  // namespace reel
