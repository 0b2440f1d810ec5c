// Nested loops over several strided tensors of one shape.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "reel/core/shape.h"
#include "reel/device/cpu/parallel.h"

namespace reel::cpu {

/// Merges adjacent axes where every tensor's strides allow it. It hands out the work as blocks of the two innermost
/// loops that remain, called rows and columns.
template <size_t N>
class BasicLoopNest {
 public:
  static constexpr size_t max_tensors = N;

  /// One number for each tensor, in elements.
  using Offsets = std::array<int64_t, N>;

  struct Loop {
    int64_t size;
    Offsets strides;
  };

  /// The loops nest the axes of `shape` in `order`. The shape must have at least one element.
  BasicLoopNest(const Shape& shape, const Shape& order, std::span<const Strides> strides);

  int64_t size() const { return size_; }
  const Loop& rows() const { return loops_[1]; }
  const Loop& columns() const { return loops_[0]; }

  /// If an outer loop steps through `tensor` one element at a time, makes it the loop over rows.
  void take_rows_from_unit_stride(size_t tensor);

  /// Calls `visit(offsets, rows, columns)` on blocks that cover the elements from `begin` to `end`, in order.
  void walk(int64_t begin, int64_t end, const auto& visit) const {
    const int64_t width = columns().size;
    if (end - begin == width * rows().size && loops_.size() == 2) return visit(origin, rows().size, width);
    while (begin < end) {
      const int64_t column = begin % width;
      const int64_t whole_rows =
          column > 0 ? 0 : std::min((end - begin) / width, rows().size - begin / width % rows().size);
      const int64_t count = whole_rows > 0 ? width : std::min(width - column, end - begin);
      visit(offsets_of(begin), std::max<int64_t>(whole_rows, 1), count);
      begin += std::max<int64_t>(whole_rows, 1) * count;
    }
  }

  /// Walks over all the elements, on several threads.
  void walk_in_parallel(int64_t grain, const auto& visit) const {
    // The threads' ranges start at multiples of the widest vector, which keeps their loads aligned and their cache
    // lines apart.
    constexpr int64_t unit = 64;
    parallel_for((size_ + unit - 1) / unit, grain / unit,
                 [&](int64_t begin, int64_t end) { walk(begin * unit, std::min(end * unit, size_), visit); });
  }

 private:
  Offsets offsets_of(int64_t element) const;

  static constexpr Offsets origin{};

  InlineVector<Loop, 2> loops_;  // The innermost first; at least two.
  int64_t size_ = 1;
};

/// LoopNest is for single ops. WideLoopNest is for fused loops, which have many more tensors.
using LoopNest = BasicLoopNest<4>;
using Offsets = LoopNest::Offsets;
using WideLoopNest = BasicLoopNest<48>;

}  // namespace reel::cpu
