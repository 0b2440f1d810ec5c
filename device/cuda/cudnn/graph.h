// Describes a computation to cuDNN, and records where in a kernel's buffers its tensors lie.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reel/device/cuda/cudnn/descriptor.h"
#include "reel/device/cuda/jit/arguments.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda::cudnn {

/// A tensor of a graph.
struct Value {
  Descriptor descriptor;
  TensorSpec spec;
  int64_t id;
};

/// The tensor of a convolution that is computed from the other two.
enum class Unknown : uint8_t { y, x, weight };

/// Each operation writes to its last argument, and returns that argument. All operations but convolutions compute in
/// f32.
class Graph {
 public:
  /// A tensor in a GPU's memory, or a number in the host's.
  struct Operand {
    int64_t id;
    Place place = {};
    size_t bytes = 0;  ///< The span from its first element to its last.
    std::optional<float> number = {};
  };

  /// A tensor with four axes, none of whose strides is negative.
  Value operand(Place place, const TensorSpec& spec);
  Value number(float value);

  /// A tensor that is never stored.
  Value inner(const TensorSpec& spec);

  /// Room in the kernel's scratch memory.
  Place reserve(const TensorSpec& spec) { return scratch(reserve_scratch(scratch_bytes_, spec.bytes())); }

  void convolution(const Window& window, Unknown unknown, const Value& x, const Value& weight, const Value& y);
  Value matmul(const Value& a, const Value& b, const Value& y);
  Value pointwise(cudnnPointwiseMode_t mode, const std::vector<Value>& inputs, const Value& y);
  Value reduce(cudnnReduceTensorOp_t mode, const Value& x, const Value& y);

  /// Ones with the given probability, and otherwise zeros. `seed` and `offset` are single i64 values on the GPU.
  Value bernoulli(double probability, const Value& seed, const Value& offset, const Value& y);

  /// The position of each element of `x` along an axis.
  Value positions(const Value& x, int64_t axis);

  /// `x` in another dtype, with its last two axes swapped.
  Value transposed(const Value& x, DType dtype);

  /// Returns the finalised operation graph. Without a handle, it can be used only to query engines for a GPU that is
  /// given as a descriptor.
  Descriptor finish(cudnnHandle_t handle) const;

  const std::vector<Operand>& operands() const { return operands_; }
  size_t scratch_bytes() const { return scratch_bytes_; }

  /// The dtype of the first operand.
  DType dtype() const { return dtype_; }

  /// Two graphs have the same signature if one plan can run both.
  const std::string& signature() const { return signature_; }

 private:
  using Port = std::pair<Descriptor::Name, Value>;

  Value tensor(const TensorSpec& spec, std::optional<Descriptor::Name> flag = {});
  Value map(Descriptor settings, const std::vector<Value>& inputs, const Value& y);
  void add(Descriptor operation, const std::vector<Port>& ports);

  std::vector<Descriptor> operations_;
  std::vector<Operand> operands_;
  int64_t tensor_count_ = 0;
  size_t scratch_bytes_ = 0;
  DType dtype_ = DType::f32;
  std::string signature_;
};

/// The number of elements from a tensor's first to its last.
int64_t span_of(const TensorSpec& spec);

/// `spec` with its last two axes swapped.
TensorSpec swapped(TensorSpec spec);

}  // namespace reel::cuda::cudnn
