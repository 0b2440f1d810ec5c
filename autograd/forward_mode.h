// Forward mode on flat lists of tensors, for the ops whose forward rules build on it.
#pragma once

#include <vector>

#include "reel/autograd/jvp.h"
#include "reel/core/op.h"

namespace reel {

/// Returns the results of `function` and their tangents. An undefined tangent means zero, among the arguments as among
/// the results.
detail::Duals push_forward(const detail::SourceFunction& function, const detail::Sources& sources,
                           const std::vector<Tensor>& tangents);

/// An attribute with this base runs its op in forward mode, and computes the values together with the tangents.
class RunsWithTangents {
 public:
  virtual detail::Duals run_with_tangents(const Call& call, const Tensors& tangents) const = 0;

 protected:
  ~RunsWithTangents() = default;
};

/// A forward rule for any op that has a reverse rule. The reverse rule is linear in the gradient, so its own reverse
/// derivative is the forward rule.
Tensors transposed_tangents(const Jvp& j);

}  // namespace reel
