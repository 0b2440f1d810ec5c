// The ops that a graph's passes put in the place of several primitives. They have no derivatives, since passes run
// after differentiation, and they are never stored in a file.
#pragma once

#include <optional>
#include <vector>

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// The attributes of fused::loop: elementwise ops, conversions and sums, which all run over one shape.
/// Values are numbered with the inputs first, and then one for each instruction.
struct FusedLoop final : AttrObject {
  static constexpr size_t max_inputs = 16;
  static constexpr size_t max_instructions = 32;
  static constexpr int64_t max_sum_size = 4096;  ///< Of a sum's result, which has to stay in the cache.

  struct Instruction {
    const Op* op;
    InlineVector<size_t, 3> operands;  ///< None is a sum; a sum's is not an input.
    TensorSpec result;
    AxisSet summed = {};
  };

  /// The loop of one elementwise op or conversion, whose operands are the inputs.
  static FusedLoop of(const Op& op, size_t operands, const TensorSpec& result);

  Shape shape;
  size_t input_count = 0;
  std::vector<Instruction> instructions;
  std::vector<size_t> outputs;  ///< Positions in `instructions`.

  /// The ops, such as "[multiply add tanh]".
  std::string summary() const override;

  /// The inputs that nothing reads after the given output has been written.
  Positions finished_inputs(size_t output) const;
};

/// The attributes of fused::norm, beside the NormAttrs: a norm or its backward op, and loops of its shape with no sums.
/// The op has the norm's inputs and then those of the loops. The first output of `after` takes the place of the norm's
/// first, and its others come last.
struct FusedNorm final : AttrObject {
  struct End {
    FusedLoop loop;
    std::vector<std::optional<size_t>> inputs;  ///< Positions among the op's. None stands for the norm's result.
  };

  const Op* norm = nullptr;
  size_t input_count = 0;     ///< Of the norm.
  std::optional<End> before;  ///< Its one output is the gradient that a backward op takes, in the place of input 0.
  std::optional<End> after;

  /// The ops, such as "[batch_norm add relu]".
  std::string summary() const override;
};

namespace fused {

extern const Op loop;

/// For a GPU.
extern const Op norm;

/// (a, b, addend): a matrix product plus a bias, or plus a tensor of its own shape.
extern const Op matmul_add;

/// (x, weight, [bias,] addend): a convolution plus a tensor of its own shape.
extern const Op conv2d_add;

/// (grad, x): the gradients of a convolution's weight and of its bias.
extern const Op conv2d_backward_parameters;

}  // namespace fused
}  // namespace reel
