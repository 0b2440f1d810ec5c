// The backward pass over a History.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "reel/autograd/history.h"

namespace reel {

/// Where a backward pass starts: a value, and its gradient.
struct Seed {
  ValueId id;
  Tensor gradient;
};

enum class SavedValues : uint8_t { keep, free };

/// The gradient for each source, which is undefined if no seed depends on that source. Runs only the rules that lie
/// between a source and a seed. With SavedValues::free it uses up the history's calls. The Reach of a seed or of a
/// rule's result passes on to the gradients that follow from it.
std::vector<Tensor> backward(History& history, std::vector<Seed> seeds, std::span<const ValueId> sources,
                             SavedValues saved_values);

/// The same for sources that no recorded call made. `receive` gets each one's position and gradient as soon as no rule
/// is left that adds to it.
void backward(History& history, std::vector<Seed> seeds, std::span<const ValueId> sources, SavedValues saved_values,
              const std::function<void(size_t, Tensor)>& receive);

}  // namespace reel
