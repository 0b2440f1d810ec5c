// The parts of a Loop's source: how a number becomes a position, and how the lines are run on the elements there.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "reel/device/cuda/jit/function.h"
#include "reel/device/cuda/jit/loop.h"

namespace reel::cuda {

/// Some of a loop's axes, innermost first. Adjacent axes are merged where every operand's strides allow it. A pack is
/// the neighbouring elements that one thread takes at once.
struct Nest {
  struct Axis {
    int64_t size;
    std::vector<int64_t> strides;  ///< One for each operand.
  };

  /// `packs_in_row` counts the packs on the innermost axis, and `packs` counts those on all the axes.
  int64_t packs_in_row() const { return (axes[0].size + width - 1) / width; }
  int64_t packs() const;

  std::string name;        ///< The prefix of its variables' names.
  std::vector<Axis> axes;  ///< At least one.
  int64_t width = 1;       ///< How many neighbours on the innermost axis a thread takes at once.
};

class LoopWriter {
 public:
  explicit LoopWriter(Loop& loop);

  /// With `inside`, returns the nest of the axes in `axes`. Otherwise returns the nest of the other axes.
  Nest nest_of(std::string name, AxisSet axes, bool inside) const;

  /// Makes the packs of a nest as wide as the operands allow. `outer` is the nest around it, if any.
  void widen(Nest& nest, const Nest* outer = nullptr) const;

  /// Adds an argument, and returns an expression for it of the kernel's type `Index`.
  std::string index(int64_t value) const;

  /// Declares where the pack with the number `counter` lies in the nest.
  std::string locate(const Nest& nest, const std::string& counter) const;

  /// Runs `lines` on each element of the pack that has been located in `nest`, within `outer`.
  std::string visit(const std::string& lines, const Nest& nest, const Nest* outer = nullptr);

  /// Runs `lines` on the one element that has been located in `nest`, and leaves their variables in scope. What they
  /// write is stored if `condition` holds.
  std::string visit_in_place(const std::string& lines, const Nest& nest, const std::string& condition);

  /// The kernel whose body is `body`, with `declarations` before it.
  KernelText finish(const std::string& declarations, const std::string& body) const;

 private:
  using Operand = Loop::Operand;

  std::vector<size_t> take_operands_of(const std::string& lines);
  std::string offset(size_t operand, const Nest& nest, const Nest* outer) const;
  std::string first_element(size_t operand, const Nest& nest, const Nest* outer, size_t alignment = 1) const;

  Loop& loop_;
  bool small_ = true;  // Every count and offset fits 31 bits.
  std::set<size_t> written_;
};

}  // namespace reel::cuda
