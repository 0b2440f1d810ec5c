// Whether a backward pass has reached a source. A source that it has not reached gets zeros that remember it, so that
// an optimizer can tell them from a gradient that happens to be zero.
#pragma once

#include <utility>

#include "reel/core/tensor.h"

namespace reel {

/// Yes or no; or a 0-d bool tensor that says which, as after a branch in a graph.
class Reach {
 public:
  explicit Reach(bool reached) : possible_(reached) {}
  explicit Reach(Tensor flag) : flag_(std::move(flag)) {}

  bool is_possible() const { return possible_; }
  bool is_certain() const { return possible_ && !flag_.defined(); }

  /// The answer as a 0-d bool tensor.
  Tensor flag(Device device) const;

  /// A plain yes or no, if the flag has a value that the host can read.
  Reach settled() const;

  /// Either; and both.
  Reach operator|(const Reach& other) const;
  Reach operator&(const Reach& other) const;

  /// What a gradient remembers. Any other tensor counts as reached, and so does the result of any op.
  static Reach of(const Tensor& gradient) { return gradient.node().companions ? find(gradient) : Reach(true); }

  /// The gradient, made to remember this.
  Tensor attach_to(Tensor gradient) const;

 private:
  static Reach find(const Tensor& gradient);

  bool possible_ = true;
  Tensor flag_;
};

/// The gradient; or if that is undefined, the zeros of a source that was not reached.
Tensor or_unreached(Tensor gradient, const TensorSpec& source);

}  // namespace reel
