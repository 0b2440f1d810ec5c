// The ops that a graph's passes put in the place of several primitives. They have no derivatives, since passes run
// after differentiation, and they are never stored in a file.
#pragma once

#include <vector>

#include "reel/core/op.h"
#include "reel/ops/attributes.h"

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

  Shape shape;
  size_t input_count = 0;
  std::vector<Instruction> instructions;
  std::vector<size_t> outputs;  ///< Positions in `instructions`.

  /// The ops, such as "[multiply add tanh]".
  std::string summary() const override;

  /// The inputs that nothing reads after the given output has been written.
  Positions finished_inputs(size_t output) const;
};

namespace fused {

extern const Op loop;

/// (a, b, addend): a matrix product plus a bias, or plus a tensor of its own shape.
extern const Op matmul_add;

/// (x, weight, [bias,] addend): a convolution plus a tensor of its own shape.
extern const Op conv2d_add;

/// (grad, x): the gradients of a convolution's weight and of its bias.
extern const Op conv2d_backward_parameters;

}  // namespace fused
}  // namespace reel
