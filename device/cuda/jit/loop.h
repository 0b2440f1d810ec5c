// Writes the source of a GPU kernel from a few lines that deal with one element.
//
//   Loop loop("axpy", y.shape, y.axis_order());
//   loop.read("x", input(0), x);
//   loop.write("y", output(0), y);
//   return loop.map(gpu, "y = " + loop.number(2.0) + " * x;");
//
// Each operand that the lines mention is a variable of its widened type: f32 for f16 and bf16. The lines come only from
// Reel. The only text from a user that reaches a kernel is the source code of the user's own op.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reel/core/backend.h"
#include "reel/device/cuda/jit/arguments.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {

class Gpu;

class Loop {
 public:
  /// A loop over a non-empty `shape`, with its axes nested in `order`. `name` is what a profiler shows.
  Loop(std::string_view name, Shape shape, Shape order);

  /// Includes a file of device/cuda/source/ that the lines need. formulas.cuh and totals.cuh are always included.
  void include(std::string_view header);

  /// Puts source code before the kernel, unless the same code is already there.
  void define(std::string_view source);

  /// These declare an input and an output, which broadcast to the loop's shape. A written value is rounded to the
  /// tensor's dtype. For each element, every read comes before any write, so an output may alias an input. Writes heed
  /// the WriteGuard.
  void read(std::string name, Place place, const TensorSpec& spec);
  void write(std::string name, Place place, const TensorSpec& spec);

  /// Declares the address of a tensor's current element, from which the lines can reach other elements.
  void pointer(std::string name, Place place, const TensorSpec& spec);

  /// These declare an i64. `position` is the element's offset under the given strides. `coordinate` is the element's
  /// index along one axis.
  void position(std::string name, const Strides& strides);
  void coordinate(std::string name, int64_t axis);

  /// These return expressions for an i64, an f64, and a GPU's `Alarm`. The values are passed as arguments, so they do
  /// not change the source.
  std::string number(int64_t value);
  std::string number(double value);
  std::string alarm(const Gpu& gpu);

  /// An expression for whether a kernel has failed since the host last threw an error.
  static std::string has_failed();

  /// Runs `lines` on every element.
  Kernel map(Gpu& gpu, const std::string& lines);

  /// The lines of a loop that accumulates over some axes. For each result, the lines have a variable for each of the
  /// `totals`.
  struct Reduction {
    AxisSet axes;
    std::vector<std::pair<std::string, std::string>> totals;  ///< The name, and a type from totals.cuh.
    std::string step;                                         ///< Runs for each element. It may write outputs.
    std::string finish;  ///< Runs for each result. Its operands have size 1 on `axes`.
    /// Runs for each element again, and sees the variables of `finish`. If it is set, no result is split between
    /// blocks.
    std::string after = {};
  };

  /// The first `scratch_bytes` of the scratch memory belong to the caller. The kernel uses the memory after them, and
  /// its own `scratch_bytes` includes both.
  Kernel reduce(Gpu& gpu, const Reduction& reduction, size_t scratch_bytes = 0);

 private:
  friend class LoopWriter;

  struct Operand {
    enum class Use : uint8_t { read, write, pointer, position };
    Use use;
    std::string name;
    Strides strides;  // One for each axis of the loop.
    DType dtype = DType::i64;
    Place place = {};
  };

  std::string name_;
  Shape shape_;
  Shape order_;
  std::string includes_;
  std::vector<Operand> operands_;
  Arguments arguments_;
};

/// The name of a dtype's elements in a kernel's source.
inline std::string type_name(DType dtype) { return std::string(format_as(dtype)); }

/// The name of the type that a dtype's elements are computed in.
inline std::string wide_name(DType dtype) { return type_name(compute_dtype(dtype)); }

/// Views a tensor as integers of its elements' size, so that dtypes share the kernels that only move elements.
inline TensorSpec as_words(TensorSpec spec) {
  const size_t bytes = itemsize(spec.dtype);
  spec.dtype = bytes == 1 ? DType::u8 : bytes == 2 ? DType::i16 : bytes == 4 ? DType::i32 : DType::i64;
  return spec;
}

/// Views only the first element along `axes`. In a loop, that element then broadcasts over those axes.
inline TensorSpec first_along(TensorSpec spec, AxisSet axes) {
  for (int64_t axis = 0; axis < spec.ndim(); ++axis) spec.shape[axis] = axes.has(axis) ? 1 : spec.shape[axis];
  return spec;
}

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline AxisSet only_axis(int64_t axis) { return {uint64_t{1} << axis}; }

}  // namespace reel::cuda
