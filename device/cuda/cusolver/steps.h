// Builds the kernels of linear algebra. Each is a few calls to the libraries, with generated kernels that prepare their
// inputs and check their results.
#pragma once

#include <functional>
#include <vector>

#include "reel/device/cuda/cusolver/library.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/cuda/runtime/workspace.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cuda::cusolver {

/// The address of element `index` of the `T`s at `place`.
template <class T>
T* at(Place place, const Buffers& buffers, int64_t index = 0) {
  return reinterpret_cast<T*>(const_cast<std::byte*>(place.in(buffers))) + index;
}

/// Converts a size to the int that the libraries take. Throws if it is too large.
int narrow(const Op& op, int64_t size);

/// The steps of one kernel, and its scratch memory.
class Steps {
 public:
  explicit Steps(Gpu& gpu);

  Gpu& gpu() const { return gpu_; }

  /// `reserve` takes scratch memory for a dense tensor. `workspace` takes scratch memory for a library.
  Place reserve(const TensorSpec& spec) { return scratch(reserve_scratch(scratch_bytes_, spec.bytes())); }
  Workspace workspace(size_t bytes) { return {scratch_bytes_, bytes}; }

  void add(Kernel kernel);
  void map(Loop& loop, const std::string& lines) { add(loop.map(gpu_, lines)); }
  void reduce(Loop& loop, const Loop::Reduction& reduction) { add(loop.reduce(gpu_, reduction, scratch_bytes_)); }

  using Calls = std::function<void(const Lease&, const Buffers&)>;
  void call(Calls calls);

  /// Builds the array of addresses that a batched routine takes. It has the address of each element of `firsts`,
  /// broadcast to `batch`.
  Place addresses(Place place, const TensorSpec& firsts, const Shape& batch);

  /// Reports a fault for the first of `count` matrices for which `lines` set `is_bad`. The matrices are on the loop's
  /// first axis.
  void refuse(Loop& loop, int64_t count, linalg::Caller caller, const std::string& lines);

  Kernel finish(std::string implementation);

 private:
  Gpu& gpu_;
  size_t scratch_bytes_ = 0;
  std::vector<Kernel> kernels_;
};

enum class Part : uint8_t { all, lower_triangle, upper_triangle };

/// The steps that decompose the matrices of a request's input. The first steps copy the matrices to where the libraries
/// may overwrite them. A matrix that is not finite is marked as spoilt and replaced, since an iteration on it might
/// never end.
class Decomposition : public Steps {
 public:
  /// Each copy has room for `room` columns, or for the matrix's own columns if those are more.
  Decomposition(Gpu& gpu, KernelRequest& request, Part read, int64_t room = 0);

  /// `matrices` is the spec of [count, rows, columns], with column-major matrices. `each` is the spec of [count], with
  /// one element for each matrix.
  TensorSpec matrices(int64_t rows, int64_t columns) const;
  TensorSpec each(DType element, int64_t stride = 1) const { return {{count}, {stride}, element}; }

  /// Marks a matrix as spoilt if its `info` is not 0. Unless the caller is `none`, also reports a fault for the first
  /// spoilt matrix.
  void judge(linalg::Caller caller);

  /// Writes an output from `part` of the matrices at `from`. The other elements become 0, and a spoilt matrix becomes
  /// all NaN.
  void publish(size_t position, Place from, const TensorSpec& spec, Part part = Part::all);

  DType dtype;
  int count, m, n;
  TensorSpec copy_spec;
  Place copies;
  Place spoilt, info;  ///< An i32 for each matrix.
};

/// An expression for NaN in a generated kernel.
inline constexpr const char* not_a_number = "__uint_as_float(0x7fc00000)";

/// Calls one of two functions, by the dtype of the request's matrices.
template <Prepare ForFloat, Prepare ForDouble>
Kernel by_dtype(Gpu& gpu, KernelRequest& request) {
  return (request.inputs[0].dtype == DType::f64 ? ForDouble : ForFloat)(gpu, request);
}

}  // namespace reel::cuda::cusolver
