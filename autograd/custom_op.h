// CustomOp: an op of the user's own, with its kernels.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "reel/autograd/custom_rules.h"

#pragma GCC visibility push(default)

namespace reel {

struct Op;
namespace detail {
struct CustomKernel;
}

/// What a CPU kernel works on: row-major elements, and their specs. No output overlaps an input.
class KernelArguments {
 public:
  /// These throw unless `T` is the element type. The elements of f16 and bf16 tensors are given as `float`.
  template <class T>
  std::span<const T> input(size_t i) const {
    const size_t size = checked_size(inputs_, "input", i, dtype_of<T>());
    return {static_cast<const T*>(input_data_[i]), size};
  }
  template <class T>
  std::span<T> output(size_t i = 0) const {
    const size_t size = checked_size(outputs_, "output", i, dtype_of<T>());
    return {static_cast<T*>(output_data_[i]), size};
  }

  std::span<const TensorSpec> inputs() const { return inputs_; }
  std::span<const TensorSpec> outputs() const { return outputs_; }
  std::span<const int64_t> attributes() const { return attributes_; }

 private:
  friend struct detail::CustomKernel;
  KernelArguments() = default;
  static size_t checked_size(std::span<const TensorSpec> specs, const char* role, size_t i, DType dtype);

  std::span<const TensorSpec> inputs_, outputs_;
  std::span<const int64_t> attributes_;
  const void* const* input_data_ = nullptr;
  void* const* output_data_ = nullptr;
};

/// The shape and the dtype of one of an op's results.
struct OutputSpec {
  Shape shape;
  DType dtype;
};

struct OpDefinition {
  std::string name;

  /// Checks the inputs, throwing a reel::Error if they do not fit, and describes the outputs.
  std::function<std::vector<OutputSpec>(std::span<const TensorSpec> inputs, std::span<const int64_t> attributes)>
      shape_rule;

  /// Writes every element of the outputs, from the inputs alone. It may throw, and must not use Reel's ops. Several
  /// threads may run it at once.
  std::function<void(const KernelArguments&)> cpu;

  /// Optional CUDA C++ that defines `__device__ void compute(long long i, inputs..., outputs..., attributes...)`, which
  /// runs for each element `i` of the first output. A tensor comes as a `reel::cuda::Array<T, Axes>`, with `data`,
  /// `size`, `shape[axis]` and `[i]`.
  std::string cuda = {};

  /// Optional. Without `jvp`, forward mode transposes `vjp`.
  DerivativeRule vjp = {};
  DerivativeRule jvp = {};

  /// Whether the op treats leading axes that all its inputs have as a batch. If not, vmap runs it for each example.
  bool takes_batches = false;
};

/// An op that works under tapes, transforms and traces as Reel's own do, but that no graph file can hold.
/// The definition stays in memory for good, so construct each op once, as a static.
class CustomOp {
 public:
  explicit CustomOp(OpDefinition definition);

  /// The outputs for at least one input. Attributes are for what decides a shape, such as an axis or a size; each set
  /// of them has its own prepared kernel, so other numbers are best passed as 0-d tensors.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs, const std::vector<int64_t>& attributes = {}) const;

 private:
  const Op* op_;
};

}  // namespace reel

#pragma GCC visibility pop
