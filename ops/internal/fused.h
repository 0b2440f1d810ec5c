// The fused ops, with which a graph's passes replace several primitives. They have no derivatives, since the passes run
// after differentiation. They are never stored in a file.
#pragma once

#include <optional>
#include <vector>

#include "reel/core/op.h"
#include "reel/ops/internal/primitives.h"

namespace reel {

/// The attributes of fused::loop: a program of elementwise ops, conversions and sums, which all run over one shape. Its
/// values are numbered. The inputs come first, and then the result of each instruction.
struct FusedLoop final : AttrObject {
  static constexpr size_t max_inputs = 16;
  static constexpr size_t max_instructions = 32;
  static constexpr int64_t max_sum_size = 4096;  ///< The most elements in a sum's result, which must stay in the cache.

  struct Instruction {
    const Op* op;

    /// The numbers of values. A sum's result cannot be an operand, and a sum cannot read a loop input directly.
    InlineVector<size_t, 3> operands;
    TensorSpec result;
    AxisSet summed = {};
  };

  /// A loop of a single elementwise op or conversion, whose operands are the loop's inputs.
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

/// The attributes of fused::norm, in addition to its NormAttrs. They hold a norm or its backward op, and the loops that
/// run before and after it. The loops have the norm's shape and no sums.
///
/// The fused op's inputs are the norm's inputs, followed by those of the loops. Its outputs are the norm's outputs,
/// with the first replaced by the first output of `after`. The other outputs of `after` come last.
struct FusedNorm final : AttrObject {
  struct End {
    FusedLoop loop;
    std::vector<std::optional<size_t>> inputs;  ///< Positions in the op's inputs. nullopt is the norm's result.
  };

  const Op* norm = nullptr;
  size_t input_count = 0;     ///< The number of the norm's own inputs.
  std::optional<End> before;  ///< Only for a backward op. Its one output replaces input 0, the gradient.
  std::optional<End> after;

  /// The ops, such as "[batch_norm add relu]".
  std::string summary() const override;
};

namespace fused {

/// Runs a FusedLoop.
extern const Op loop;

/// Runs a FusedNorm. A graph uses it only on a back end that prefers it.
extern const Op norm;

/// (a, b, addend): a matrix product plus a bias, or plus a tensor of its own shape.
extern const Op matmul_add;

/// (x, weight, [bias,] addend): a convolution plus a tensor of its own shape.
extern const Op conv2d_add;

/// (grad, x): the gradients of a convolution's weight and of its bias.
extern const Op conv2d_backward_parameters;

}  // namespace fused
}  // namespace reel
