// Walk: the loops of a nest, around its blocks.
#pragma once

#include <vector>

#include "reel/code/block.h"

namespace reel::code {

/// How a nest is traversed.
struct Walk {
  /// The parts from `first` to `end` of an axis that is divided into `parts`, which is a power of 2.
  struct Share {
    int64_t axis;
    int64_t parts;
    Reg first, end;
  };

  /// Chooses the rest of a walk for these vectors. Scalar code for a `tiny` nest has no loops.
  static Walk with(const Nest& nest, Vectors vectors, bool tiny = false);

  /// How far one iteration moves along an axis.
  int64_t step(int64_t axis) const { return axis == vectors.axis ? group * groups : 1; }

  Vectors vectors;
  int64_t group = 1;   ///< The fewest positions on the vectors' axis that fill whole vectors.
  int64_t groups = 1;  ///< How many groups a block has.
  AxisSet unrolled = {};
  Shape order = {};  ///< Outermost first. The reduced axes come last.
  std::vector<Share> shares = {};

  /// A sum adds at most this many terms one after another, and then starts a new partial sum. So its rounding error
  /// grows with the logarithm of its length.
  int64_t longest_run = 32;
};

/// The positions at which the loop over an axis must end and start again, because a piece ends. The first is 0, and the
/// last is the axis's size.
std::vector<int64_t> cuts_of(const Nest& nest, const Walk& walk, int64_t axis);

/// The first and the end of the iterations that a share has, of `trips` in all.
std::pair<Reg, Reg> iterations_of(Builder& builder, const Walk::Share& share, int64_t trips);

/// The buffers that the nest writes.
std::vector<BufferId> buffers_written(const Nest& nest);

void emit_loops(Builder& builder, const Nest& nest, const Walk& walk);

}  // namespace reel::code
