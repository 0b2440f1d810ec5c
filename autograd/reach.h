// Reach: whether a backward pass has reached a source. An unreached source gets zeros that are marked as such, so that
// an optimizer can tell them from a gradient that happens to be zero.
#pragma once

#include <utility>

#include "reel/core/tensor.h"

namespace reel {

/// A Reach is a plain yes or no, or a 0-d bool tensor if only the run can tell, as after a branch in a graph.
class Reach {
 public:
  explicit Reach(bool reached) : possible_(reached) {}
  explicit Reach(Tensor flag) : flag_(std::move(flag)) {}

  bool is_possible() const { return possible_; }
  bool is_certain() const { return possible_ && !flag_.defined(); }

  /// The answer as a 0-d bool tensor.
  Tensor flag(Device device) const;

  /// Turns the flag into a plain yes or no, if the host can read it.
  Reach settled() const;

  /// Logical or.
  Reach operator|(const Reach& other) const;

  /// Logical and.
  Reach operator&(const Reach& other) const;

  /// The Reach that is attached to a gradient. Any other tensor counts as reached, and so does the result of any op.
  static Reach of(const Tensor& gradient) { return gradient.node().companions ? find(gradient) : Reach(true); }

  /// Returns the gradient with this Reach attached.
  Tensor attach_to(Tensor gradient) const;

 private:
  static Reach find(const Tensor& gradient);

  bool possible_ = true;
  Tensor flag_;
};

/// Returns the gradient if it is defined, and otherwise zeros that are marked as unreached.
Tensor or_unreached(Tensor gradient, const TensorSpec& source);

}  // namespace reel
