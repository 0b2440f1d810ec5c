// Writes the source of a GPU kernel from a few lines that deal with one element.
//
//   Loop loop("axpy", y.shape, y.axis_order());
//   loop.read("x", input(0), x);
//   loop.write("y", output(0), y);
//   return loop.map(gpu, "y = " + loop.number(2.0) + " * x;");
//
// The lines see an operand, if they mention it, as a variable of its widened type. They come from Reel alone: the only
// text of a user's that reaches a kernel is the source code of their own op.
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
  /// Over a non-empty `shape`, with its axes nested in `order`. `name` is what a profiler shows.
  Loop(std::string_view name, Shape shape, Shape order);

  /// A file of device/cuda/source/ that the lines need. formulas.cuh and totals.cuh are there already.
  void include(std::string_view header);

  /// Source code to put before the kernel.
  void define(std::string_view source) { includes_ += std::string(source) + "\n"; }

  /// A tensor that broadcasts to the shape. What is written is rounded to the tensor's dtype. In one element, every
  /// read comes before any write, so an output may lie over an input.
  void read(std::string name, Place place, const TensorSpec& spec);
  void write(std::string name, Place place, const TensorSpec& spec);

  /// The address of such a tensor's element, from which the lines can reach others.
  void pointer(std::string name, Place place, const TensorSpec& spec);

  /// An i64 that counts the element's position with the given strides; and its position along one axis.
  void position(std::string name, const Strides& strides);
  void coordinate(std::string name, int64_t axis);

  /// Expressions for an i64, an f64, and the `Fault*` of a GPU. Their values are arguments, and no part of the source.
  std::string number(int64_t value);
  std::string number(double value);
  std::string fault(const Gpu& gpu);

  /// Runs `lines` on every element.
  Kernel map(Gpu& gpu, const std::string& lines);

  /// The lines of a loop that accumulates over some axes. Each result has a variable for each of the `totals`.
  struct Reduction {
    AxisSet axes;
    std::vector<std::pair<std::string, std::string>> totals;  ///< The name, and a type from totals.cuh.
    std::string step;                                         ///< For each element. It may write, too.
    std::string finish;                                       ///< For each result. Its operands have size 1 on `axes`.
    std::string after = {};  ///< For each element again, with the variables of `finish`. One block then has a result.
  };

  /// The kernel uses the scratch memory after the first `scratch_bytes`, and counts those too.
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

/// That of the type that they are computed in.
inline std::string wide_name(DType dtype) { return type_name(compute_dtype(dtype)); }

/// A tensor as integers of its elements' size, so that kernels that only move elements are shared between dtypes.
inline TensorSpec as_words(TensorSpec spec) {
  const size_t bytes = itemsize(spec.dtype);
  spec.dtype = bytes == 1 ? DType::u8 : bytes == 2 ? DType::i16 : bytes == 4 ? DType::i32 : DType::i64;
  return spec;
}

/// A tensor that does not move along `axes`: each element stands for the first on them.
inline TensorSpec first_along(TensorSpec spec, AxisSet axes) {
  for (int64_t axis = 0; axis < spec.ndim(); ++axis) spec.shape[axis] = axes.has(axis) ? 1 : spec.shape[axis];
  return spec;
}

inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline AxisSet only_axis(int64_t axis) { return {uint64_t{1} << axis}; }

}  // namespace reel::cuda
