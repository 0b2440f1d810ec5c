// What elementwise ops share: the promotion of their operands, and their shape rules.
#pragma once

#include <string_view>

#include "reel/core/dispatch.h"
#include "reel/ops/operand.h"

namespace reel {

/// The dtype of a result, by PyTorch's rule: a 0-d tensor counts only if its kind is higher than that of a tensor with
/// axes, and a C++ number only if its kind is higher than that of any tensor.
DType mixed_result_dtype(const Operand& a, const Operand& b);
inline DType result_dtype(const Operand& a, const Operand& b) {
  const bool alike = !a.number() && !b.number() && a.tensor().dtype() == b.tensor().dtype();
  return alike ? a.tensor().dtype() : mixed_result_dtype(a, b);
}

/// `dtype` if it is floating-point, and otherwise the default dtype.
inline DType floating(DType dtype) { return is_floating(dtype) ? dtype : default_dtype(); }

/// Throws if `dtype` has no room for the number.
void require_fits(std::string_view caller, const Scalar& number, DType dtype);

/// `x.astype(dtype)`, but an integer that would wrap around is an error.
Tensor fitted(std::string_view caller, const Tensor& x, DType dtype);

/// Checks either kind of operand so, if `dtype` is an integer dtype.
void fit_integers(std::string_view caller, Operand& operand, DType dtype);

/// The input at `position`, if the operand there may give up its buffer.
inline Positions donation(const Operand& operand, size_t position) {
  return operand.is_temporary() ? Positions::only(position) : Positions{};
}

/// Converts the operands to `dtype`, and runs the op. The operands that are temporaries donate their buffers.
Tensor apply(const Op& op, DType dtype, Operand& x);
Tensor apply(const Op& op, DType dtype, Operand& a, Operand& b);

/// The same, but a number or a 0-d tensor keeps its precision beside f16 and bf16, so that `x * 1e-8` does not multiply
/// by 0.
inline Tensor compute(const Op& op, DType dtype, Operand& a, Operand& b) {
  if (is_half(dtype) && (a.dtype() != dtype || b.dtype() != dtype)) return apply(op, DType::f32, a, b).astype(dtype);
  return apply(op, dtype, a, b);
}

/// For ops in which an operand that wrapped around would not give the wrapped result.
Tensor compute_unwrapped(const Op& op, Operand& a, Operand& b);

/// Shape rules. The inputs broadcast, and have one dtype.
Specs infer_same_dtype(const Call& call);
Specs infer_numeric(const Call& call);   ///< The same, but not for bools.
Specs infer_integers(const Call& call);  ///< The same, for integers only.
Specs infer_real(const Call& call);      ///< The same, for floats only.
Specs infer_bool(const Call& call);      ///< The result is bool.

/// The shape that all the inputs of a call broadcast to.
Shape broadcast_inputs(const Call& call);

using Rule = Tensor (*)(Vjp&);

/// The record of an elementwise op on integers and floats. `keep` names what the derivative rules read, and there is
/// one rule for each input.
constexpr Op unary_op(std::string_view name, Keep keep = {}, Rule rule = nullptr) {
  return {.name = name, .arity = 1, .infer = infer_numeric, .elementwise = true, .keep = keep, .vjp = {rule}};
}
constexpr Op binary_op(std::string_view name, Keep keep = {}, Rule first = nullptr, Rule second = nullptr) {
  return {.name = name, .arity = 2, .infer = infer_numeric, .elementwise = true, .keep = keep, .vjp = {first, second}};
}

/// The same record, for an op that has no result for some integers.
constexpr Op partial_on_integers(Op op) {
  op.checks_values = true;
  return op;
}

/// The same record with another shape rule.
constexpr Op with_rule(Specs (*infer)(const Call&), Op op) {
  op.infer = infer;
  return op;
}

/// The record of an elementwise op on floats only.
constexpr Op unary_real_op(std::string_view name, Keep keep = {}, Rule rule = nullptr) {
  return with_rule(infer_real, unary_op(name, keep, rule));
}
constexpr Op binary_real_op(std::string_view name, Keep keep = {}, Rule first = nullptr, Rule second = nullptr) {
  return with_rule(infer_real, binary_op(name, keep, first, second));
}

/// What `rule` gives for the call with all its tensors in f32. If the op keeps all its inputs, the output is computed
/// again from them, without its rounding.
Tensor run_in_f32(Rule rule, Vjp& v);

/// For a rule of several steps, whose values could leave the range of f16 or lose digits where its result does not.
/// The result for f16 and bf16 is f32, and autograd rounds it once. `rule` is a lambda that captures nothing.
template <class Lambda>
constexpr Rule wide(Lambda /*rule*/) {
  return [](Vjp& v) { return is_half(v.grad().dtype()) ? run_in_f32(Lambda(), v) : Lambda()(v); };
}

}  // namespace reel
