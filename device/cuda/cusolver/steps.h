// A kernel of linear algebra is a few calls of the libraries, among generated kernels that feed them and check them.
#pragma once

#include <functional>
#include <vector>

#include "reel/device/cuda/cusolver/library.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/runtime/workspace.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cuda::cusolver {

/// The address of element `index` of the `T`s at `place`.
template <class T>
T* at(Place place, const Buffers& buffers, int64_t index = 0) {
  return reinterpret_cast<T*>(const_cast<std::byte*>(place.in(buffers))) + index;
}

/// A size as the libraries take it. Throws if it is too large.
int narrow(const Op& op, int64_t size);

/// The steps of one kernel, and its scratch memory.
class Steps {
 public:
  explicit Steps(Gpu& gpu);

  Gpu& gpu() const { return gpu_; }

  /// Scratch memory for a dense tensor; and for a library.
  Place reserve(const TensorSpec& spec) { return scratch(reserve_scratch(scratch_bytes_, spec.bytes())); }
  Workspace workspace(size_t bytes) { return {scratch_bytes_, bytes}; }

  void add(Kernel kernel);
  void map(Loop& loop, const std::string& lines) { add(loop.map(gpu_, lines)); }
  void reduce(Loop& loop, const Loop::Reduction& reduction) { add(loop.reduce(gpu_, reduction, scratch_bytes_)); }

  using Calls = std::function<void(const Lease&, const Buffers&)>;
  void call(Calls calls);

  /// The same for routines that wait for the GPU. They end a capture, so that a graph runs kernel by kernel.
  void call_outside_graphs(Calls calls);

  /// An array for the batched routines, with the address of each element of `firsts` as it broadcasts to `batch`.
  Place addresses(Place place, const TensorSpec& firsts, const Shape& batch);

  /// Notes a fault for the first of `count` matrices, on the loop's first axis, for which `lines` set `is_bad`.
  void refuse(Loop& loop, int64_t count, linalg::Caller caller, const std::string& lines);

  Kernel finish(std::string implementation);

 private:
  Gpu& gpu_;
  size_t scratch_bytes_ = 0;
  std::vector<Kernel> kernels_;
};

enum class Part : uint8_t { all, lower_triangle, upper_triangle };

/// The steps that decompose the matrices of a request's input. The first ones copy them to where the libraries may
/// overwrite them. One that is not finite is noted as spoilt and replaced, since an iteration might not end on it.
class Decomposition : public Steps {
 public:
  /// Each copy has room for `room` columns, or for its own.
  Decomposition(Gpu& gpu, KernelRequest& request, Part read, int64_t room = 0);

  /// [count, rows, columns], by columns; and [count] with these elements' `stride`.
  TensorSpec matrices(int64_t rows, int64_t columns) const;
  TensorSpec each(DType element, int64_t stride = 1) const { return {{count}, {stride}, element}; }

  /// Counts a matrix as spoilt if its `info` is not 0, and refuses the first spoilt one if there is a caller.
  void judge(linalg::Caller caller);

  /// Writes an output from `part` of the matrices at `from`: with zeros elsewhere, and NaN for a spoilt matrix.
  void publish(size_t position, Place from, const TensorSpec& spec, Part part = Part::all);

  DType dtype;
  int count, m, n;
  TensorSpec copy_spec;
  Place copies;
  Place spoilt, info;  ///< An i32 for each matrix.
};

/// An expression for NaN in a generated kernel.
inline constexpr const char* not_a_number = "__uint_as_float(0x7fc00000)";

// In elimination.cc and orthogonal.cc, for float and double.

template <class T>
Kernel prepare_by_elimination(Gpu& gpu, KernelRequest& request);
template <class T>
Kernel prepare_orthogonal(Gpu& gpu, KernelRequest& request);

}  // namespace reel::cuda::cusolver
