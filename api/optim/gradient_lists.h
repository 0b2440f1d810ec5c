// Lists that have a gradient for each of an optimizer's parameters.
#pragma once

#include <vector>

#include "reel/autograd/reach.h"
#include "reel/optim/optimizer.h"

namespace reel::optim {

/// Whether the parameter is frozen, or is a shard of a frozen Variable.
bool is_frozen(const Variable& parameter);

/// Whether each parameter takes part in a step: it is not frozen, and the loss depends on it. In eager code each answer
/// is a plain yes or no. In a graph it may be known only at run time.
std::vector<Reach> reaches_of(const Gradients& gradients, const std::vector<Variable>& parameters);

/// Whether each parameter can take part in a step with any loss: it is not frozen.
std::vector<Reach> unfrozen(const std::vector<Variable>& parameters);

/// The entries of the parameters that may take part.
template <class T>
std::vector<T> only_reached(const std::vector<T>& entries, const std::vector<Reach>& reaches) {
  std::vector<T> kept;
  kept.reserve(entries.size() + 1);
  for (size_t i = 0; i < reaches.size(); ++i) {
    if (reaches[i].is_possible()) kept.push_back(entries[i]);
  }
  return kept;
}

/// The inverse of only_reached. The other parameters get undefined gradients.
Gradients with_unreached(Gradients kept, const std::vector<Reach>& reaches);

/// Replaces each gradient that is defined by `change(gradient)`, and gives the result the old gradient's Reach.
void change_each(Gradients& gradients, const std::function<Tensor(Tensor)>& change);

}  // namespace reel::optim
