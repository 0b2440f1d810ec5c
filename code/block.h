// Block: the straight code inside a nest's loops. It computes the terms at a few positions, each of which is a vector.
#pragma once

#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "reel/code/nest.h"

namespace reel::code {

/// How the lanes of a vector lie in a nest.
struct Vectors {
  int64_t axis = -1;  ///< The lanes run along this axis. It is -1 for scalar code.
  int lanes = 1;

  /// If it is above 1, the lanes run through the next axis too, which has this size. So rows of three fill a vector.
  int64_t row = 1;
};

/// The positions of one vector, relative to the counters of the loops.
struct Point {
  Shape at;
  int64_t skipped = 0;  ///< How many positions after `at` the first lane is.
  int count = 1;        ///< The lanes that are in use.
};

class Block {
 public:
  /// `counters` has a register for each axis that a loop runs over, and no_reg for the rest. Every position that the
  /// counters reach must lie in the same pieces as the points do.
  Block(Builder& builder, const Nest& nest, Vectors vectors, const Regs& counters, std::span<const Point> points);

  /// A term at a point. It is a scalar if it is the same in all lanes.
  Reg value(size_t term, size_t point) { return value(term, point, used_lanes(point), true); }

  void store(const Result& result, size_t point, Reg value);

  /// Gives back the memory of the block's calls.
  void finish();

 private:
  using LaneSet = uint32_t;
  using Offsets = std::array<int64_t, max_lanes>;

  LaneSet used_lanes(size_t point) const { return (1U << points_[point].count) - 1; }
  int64_t position(size_t point, int64_t axis, int lane) const;
  Offsets offsets(const Array& array, size_t point) const;
  Pointer start(const Array& array, const std::optional<Lookup>& lookup, size_t point);
  Reg gather(const Pointer& first, DType dtype, const Offsets& offsets, LaneSet wanted);

  // `everywhere` says that the term is needed at all points, and in all lanes.
  Reg value(size_t term, size_t point, LaneSet wanted, bool everywhere);
  Reg compute(size_t term, size_t point, LaneSet wanted, bool everywhere);
  Reg join_pieces(const Term& term, size_t point, LaneSet wanted);
  void call(size_t term, size_t first_point, size_t end_point, LaneSet wanted, bool everywhere);

  static uint64_t key(size_t term, size_t point, LaneSet wanted) { return term << 32 | point << 16 | wanted; }

  // The results of a call, which wait in memory until they are needed.
  struct Waiting {
    Pointer first;
    Offsets offsets;
  };

  Builder& builder_;
  const Nest& nest_;
  Vectors vectors_;
  const Regs& counters_;
  std::span<const Point> points_;
  std::pmr::monotonic_buffer_resource memory_{4096};
  std::pmr::unordered_map<uint64_t, Reg> known_{&memory_};
  std::pmr::unordered_map<uint64_t, Waiting> waiting_{&memory_};
  std::vector<BufferId> arrays_;
};

}  // namespace reel::code
