// CustomOp: an op whose kernels you write yourself.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "reel/autograd/custom_rules.h"

namespace reel {
struct Op;
namespace detail {
struct CustomKernel;
}
}  // namespace reel

#pragma GCC visibility push(default)

namespace reel {

/// The arguments of a CPU kernel: row-major elements, and their specs. No output overlaps an input.
class KernelArguments {
 public:
  /// The elements of input `i`. Throws unless `T` is their type. An f16 or bf16 tensor arrives as `float`.
  template <class T>
  std::span<const T> input(size_t i) const {
    const size_t size = checked_size(inputs_, "input", i, dtype_of<T>());
    return {static_cast<const T*>(input_data_[i]), size};
  }

  /// The elements of output `i`, with the same rules for `T`.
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

  /// Returns the shapes and dtypes of the outputs. It should throw a reel::Error if the inputs do not fit.
  std::function<std::vector<OutputSpec>(std::span<const TensorSpec> inputs, std::span<const int64_t> attributes)>
      shape_rule;

  /// The CPU kernel. It must write every element of the outputs, and depend only on its arguments. It may throw, but
  /// must not use Reel's ops. Several threads may run it at once.
  std::function<void(const KernelArguments&)> cpu;

  /// Optional CUDA C++ that defines `__device__ void compute(long long i, inputs..., outputs..., attributes...)`. That
  /// function runs for each element `i` of the first output. A tensor arrives as a `reel::cuda::Array<T, Axes>`, which
  /// has `data`, `size`, `shape[axis]` and `[i]`.
  std::string cuda = {};

  /// The optional derivative rules. Without `jvp`, forward mode transposes `vjp`.
  DerivativeRule vjp = {};
  DerivativeRule jvp = {};

  /// Whether the op treats leading axes that all its inputs share as a batch. If not, vmap runs the op once per
  /// example.
  bool takes_batches = false;
};

/// An op that works under tapes, transforms and traces like Reel's own ops. A graph file cannot hold it. Its definition
/// is never freed, so construct each op once, as a static.
class CustomOp {
 public:
  explicit CustomOp(OpDefinition definition);

  /// Runs the op, which needs at least one input. Use attributes for numbers that decide a shape, such as an axis or a
  /// size. Each set of attributes gets its own prepared kernel, so pass other numbers as 0-d tensors.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs, const std::vector<int64_t>& attributes = {}) const;

 private:
  const Op* op_;
};

}  // namespace reel

#pragma GCC visibility pop
