// What elementwise ops share: the promotion of their operands, their shape rules, and the makers of their records.
#pragma once

#include <string_view>

#include "reel/core/dispatch.h"
#include "reel/ops/operand.h"

namespace reel {

// Promotion.

/// The slow path of result_dtype, for operands that are not two tensors of one dtype.
DType mixed_result_dtype(std::string_view caller, const Operand& a, const Operand& b);

/// The dtype of a result, by PyTorch's rule. A 0-d tensor counts only if its kind is higher than that of a tensor with
/// axes, or if it is u64. A C++ number counts only if its kind is higher than that of any tensor.
inline DType result_dtype(std::string_view caller, const Operand& a, const Operand& b) {
  const bool alike = !a.number() && !b.number() && a.tensor().dtype() == b.tensor().dtype();
  return alike ? a.tensor().dtype() : mixed_result_dtype(caller, a, b);
}

/// `dtype` if it is floating-point, and otherwise the default dtype.
inline DType floating(DType dtype) { return is_floating(dtype) ? dtype : default_dtype(); }

/// The dtype of the result of an op that takes only floats. Any two integer dtypes give the default dtype.
inline DType real_result_dtype(std::string_view caller, const Operand& a, const Operand& b) {
  const bool has_float = a.kind() == DTypeKind::floating || b.kind() == DTypeKind::floating;
  return has_float ? result_dtype(caller, a, b) : default_dtype();
}

// Values that a dtype cannot hold.

/// Throws unless `dtype` can hold the number.
void require_fits(std::string_view caller, const Scalar& number, DType dtype);

/// Throws if a C++ integer of 2^63 or more meets an integer dtype other than u64. Unlike a smaller number, such a
/// number never wraps around.
void require_u64_if_huge(std::string_view caller, const Operand& operand, DType dtype);

/// `x.astype(dtype)`, except that an integer that would wrap around is an error.
Tensor fitted(std::string_view caller, const Tensor& x, DType dtype);

/// If `dtype` is an integer dtype, applies require_fits to a number, and `fitted` to a tensor.
void fit_integers(std::string_view caller, Operand& operand, DType dtype);

// Running an op.

/// The set that holds `position` if the operand is a temporary, whose buffer the result may reuse.
inline Positions donation(const Operand& operand, size_t position) {
  return operand.is_temporary() ? Positions::only(position) : Positions{};
}

/// Converts the operands to `dtype`, and runs the op. Operands that are temporaries donate their buffers.
Tensor apply(const Op& op, DType dtype, Operand& x);
Tensor apply(const Op& op, DType dtype, Operand& a, Operand& b);

/// The slow path of `compute`.
Tensor compute_in_f32(const Op& op, DType dtype, Operand& a, Operand& b);

/// Like `apply`, but if only one operand is f16 or bf16, the op runs in f32. A number or a 0-d tensor then keeps its
/// precision, so that `x * 1e-8` does not multiply by 0.
[[gnu::always_inline]] inline Tensor compute(const Op& op, DType dtype, Operand& a, Operand& b) {
  if (is_half(dtype) && (a.dtype() != dtype || b.dtype() != dtype)) return compute_in_f32(op, dtype, a, b);
  return apply(op, dtype, a, b);
}

/// Runs the op in the operands' result_dtype.
inline Tensor compute(const Op& op, Operand& a, Operand& b) { return compute(op, result_dtype(op.name, a, b), a, b); }

/// Runs an op that takes only floats. Integers and bools are converted to the default dtype.
inline Tensor compute_real(const Op& op, Operand& a, Operand& b) {
  return compute(op, real_result_dtype(op.name, a, b), a, b);
}

/// Like `compute`, but an integer operand that does not fit the result's dtype is an error. For ops such as maximum,
/// where wrapping an operand around gives another result than wrapping the true result.
Tensor compute_unwrapped(const Op& op, Operand& a, Operand& b);

// Shape rules. In each, the inputs broadcast and have one dtype.

Specs infer_same_dtype(const Call& call);  ///< Takes any dtype.
Specs infer_numeric(const Call& call);     ///< Takes integers and floats.
Specs infer_integers(const Call& call);    ///< Takes integers.
Specs infer_real(const Call& call);        ///< Takes floats.
Specs infer_bool(const Call& call);        ///< Takes any dtype, and gives bool.

/// The shape that all the inputs of a call broadcast to.
Shape broadcast_inputs(const Call& call);

// Records.

/// The derivative rule for one input.
using Rule = Tensor (*)(Vjp&);

/// The record of an elementwise op on integers and floats. There is one rule for each input, and `keep` names the
/// tensors that the rules read.
constexpr Op unary_op(std::string_view name, Keep keep = {}, Rule rule = nullptr) {
  return {.name = name, .arity = 1, .infer = infer_numeric, .elementwise = true, .keep = keep, .vjp = {rule}};
}
constexpr Op binary_op(std::string_view name, Keep keep = {}, Rule first = nullptr, Rule second = nullptr) {
  return {.name = name, .arity = 2, .infer = infer_numeric, .elementwise = true, .keep = keep, .vjp = {first, second}};
}

/// Marks an op whose kernel throws for some integers, as division does for 0.
constexpr Op partial_on_integers(Op op) {
  op.checks_values = true;
  return op;
}

/// Replaces a record's shape rule.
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

/// See `wide`.
Tensor run_wide(Rule rule, Vjp& v);

/// For a rule of several steps, of an op with at most two inputs. On large tensors it runs in one pass. For f16 and
/// bf16 it runs in f32, so that no step overflows or loses digits; if the op keeps all its inputs, the output is then
/// computed again from them. `rule` is a lambda that captures nothing.
template <class Lambda>
constexpr Rule wide(Lambda /*rule*/) {
  return [](Vjp& v) { return run_wide(Lambda(), v); };
}

}  // namespace reel
