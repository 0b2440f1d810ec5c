#include "reel/ops/bitwise.h"

#include "reel/core/fail.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/primitives.h"

namespace reel {
namespace {

void require_bits(std::string_view caller, const TensorSpec& x) {
  if (is_floating(x.dtype)) {
    fail("{}: it takes integers or bools, not {}; compare floats, or convert them with astype", caller, x);
  }
}

Specs infer_bitwise(const Call& call) {
  require_bits(call.op.name, call[0].spec());
  return infer_same_dtype(call);
}

Tensor combine_bits(const Op& op, Operand& a, Operand& b) { return apply(op, result_dtype(op.name, a, b), a, b); }

}  // namespace

constinit const Op prim::bitwise_and = with_rule(infer_bitwise, binary_op("bitwise_and"));
constinit const Op prim::bitwise_or = with_rule(infer_bitwise, binary_op("bitwise_or"));
constinit const Op prim::bitwise_xor = with_rule(infer_bitwise, binary_op("bitwise_xor"));
constinit const Op prim::bitwise_left_shift = with_rule(infer_integers, binary_op("bitwise_left_shift"));
constinit const Op prim::bitwise_right_shift = with_rule(infer_integers, binary_op("bitwise_right_shift"));

Tensor bitwise_and(Operand a, Operand b) { return combine_bits(prim::bitwise_and, a, b); }
Tensor bitwise_or(Operand a, Operand b) { return combine_bits(prim::bitwise_or, a, b); }
Tensor bitwise_xor(Operand a, Operand b) { return combine_bits(prim::bitwise_xor, a, b); }
Tensor bitwise_left_shift(Operand x, Operand count) { return compute_unwrapped(prim::bitwise_left_shift, x, count); }
Tensor bitwise_right_shift(Operand x, Operand count) { return compute_unwrapped(prim::bitwise_right_shift, x, count); }

Tensor bitwise_invert(Operand x) {
  x.convert(x.dtype());
  require_bits("bitwise_invert", x.tensor().spec());
  Operand all_ones(-1);  // Converted to bool, -1 is true.
  return apply(prim::bitwise_xor, x.dtype(), x, all_ones);
}

}  // namespace reel
