#include "reel/ops/internal/elementwise.h"

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/dtype_info.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/internal/one_pass.h"
#include "reel/ops/internal/primitives.h"

namespace reel {
namespace {

// An operand's weight in promotion: a tensor with axes outranks a 0-d tensor, which outranks a C++ number. A 0-d u64 is
// typically a seed or a hash, which a narrower dtype would cut short, so it ranks with the tensors that have axes.
int priority(const Operand& operand) {
  if (operand.number()) return 0;
  return operand.tensor().ndim() == 0 && operand.dtype() != DType::u64 ? 1 : 2;
}

// An arithmetic op on an f16 or bf16 tensor and an f32 number. It has the op's own derivatives.
template <const Op& Base>
const Op& with_number() {
  static const Op op = one_pass_op(Base, [](const Call& call) -> Tensors {
    Operand a = call[0], b = call[1];
    return {apply(Base, DType::f32, a, b).astype(is_half(call[0].dtype()) ? call[0].dtype() : call[1].dtype())};
  });
  return op;
}

const Op* with_number(const Op& op) {
  if (&op == &prim::add) return &with_number<prim::add>();
  if (&op == &prim::subtract) return &with_number<prim::subtract>();
  if (&op == &prim::multiply) return &with_number<prim::multiply>();
  return &op == &prim::divide ? &with_number<prim::divide>() : nullptr;
}

}  // namespace

DType mixed_result_dtype(std::string_view caller, const Operand& a, const Operand& b) {
  if (priority(a) == priority(b)) {
    // A small C++ integer counts as i64, but must not keep `where(mask, UINT64_MAX, 0)` from being u64.
    if (a.number() && !can_promote(a.dtype(), b.dtype())) return DType::u64;
    return promoted(caller, a.dtype(), b.dtype());
  }
  const Operand& strong = priority(a) > priority(b) ? a : b;
  const Operand& weak = priority(a) > priority(b) ? b : a;
  const DType dtype = (weak.kind() > strong.kind() ? weak : strong).dtype();
  require_u64_if_huge(caller, weak, dtype);
  return dtype;
}

void require_fits(std::string_view caller, const Scalar& number, DType dtype) {
  if (number.fits(dtype)) return;
  fail("{}: {} does not fit {}; convert the tensor with astype to a dtype that holds it", caller, number.to_string(),
       dtype);
}

void require_u64_if_huge(std::string_view caller, const Operand& operand, DType dtype) {
  const std::optional<Scalar>& number = operand.number();
  if (is_integer(dtype) && number && number->default_dtype() == DType::u64) require_fits(caller, *number, dtype);
}

// (given, kept) returns `given`, and throws if `kept` differs from it anywhere.
constinit const Op prim::check_fit = partial_on_integers(with_rule(infer_integers, binary_op("check_fit")));

Tensor fitted(std::string_view caller, const Tensor& x, DType dtype) {
  if (!is_integer(x.dtype()) || !is_integer(dtype) || can_cast(x.dtype(), dtype)) return x.astype(dtype);
  if (x.ndim() == 0 && is_on_host(x)) {
    require_fits(caller, integer_item(x), dtype);
    return x.astype(dtype);
  }
  const auto checked = [&](const Tensor& given, const Tensor& kept) {
    return dispatch_one(prim::check_fit, {&given, &kept}).astype(dtype);
  };
  if (!can_promote(x.dtype(), dtype)) {
    // A round trip between u64 and i64 restores every value, so compare with the values clipped to the target instead.
    return checked(x, is_unsigned_integer(dtype) ? maximum(x, 0) : minimum(x, max_integer(dtype)));
  }
  const DType both = promote_types(x.dtype(), dtype);
  const Tensor given = x.astype(both);
  return checked(given, x.astype(dtype).astype(both));
}

void fit_integers(std::string_view caller, Operand& operand, DType dtype) {
  if (!is_integer(dtype)) return;
  if (const std::optional<Scalar>& number = operand.number()) return require_fits(caller, *number, dtype);
  if (operand.dtype() != dtype) operand = fitted(caller, operand.tensor(), dtype);
}

Tensor apply(const Op& op, DType dtype, Operand& x) {
  x.convert(dtype);
  return dispatch_one(op, {&x.tensor()}, {}, donation(x, 0));
}

Tensor apply(const Op& op, DType dtype, Operand& a, Operand& b) {
  a.convert(dtype, b.tensor());
  b.convert(dtype, a.tensor());
  return dispatch_one(op, {&a.tensor(), &b.tensor()}, {}, donation(a, 0) | donation(b, 1));
}

Tensor compute_in_f32(const Op& op, DType dtype, Operand& a, Operand& b) {
  Operand &narrow = a.dtype() == dtype ? a : b, &number = a.dtype() == dtype ? b : a;
  // The op's derivatives serve only for a C++ number. That for a divisor would also read a rounded quotient.
  const bool keeps_derivatives = number.number() && (&op != &prim::divide || b.number());
  const bool fits = !narrow.number() && narrow.dtype() == dtype && (keeps_derivatives || !Interceptor::any_active());
  const Op* fused = fits && suits_one_pass(narrow.tensor()) ? with_number(op) : nullptr;
  if (!fused) return apply(op, DType::f32, a, b).astype(dtype);
  number.convert(DType::f32, narrow.tensor());
  return in_one_pass(*fused, {&a.tensor(), &b.tensor()}, donation(a, 0) | donation(b, 1));
}

Tensor compute_unwrapped(const Op& op, Operand& a, Operand& b) {
  const DType dtype = result_dtype(op.name, a, b);
  fit_integers(op.name, a, dtype);
  fit_integers(op.name, b, dtype);
  return compute(op, dtype, a, b);
}

Shape broadcast_inputs(const Call& call) {
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (!broadcast_shapes(call[j].shape(), call[i].shape())) {
        fail("{}: cannot broadcast {} with {}: counted from the last axis, the sizes must be equal or 1", call.op.name,
             call[j].spec(), call[i].spec());
      }
    }
  }
  Shape shape;
  for (const Tensor* input : call.inputs) shape = broadcast_shapes(shape, input->shape()).value_or(shape);
  return shape;
}

Specs infer_same_dtype(const Call& call) {
  for (const Tensor* input : call.inputs) require_same_dtype(call.op.name, call[0].spec(), input->spec());
  return {call.result(broadcast_inputs(call), call[0].dtype())};
}

Specs infer_numeric(const Call& call) {
  if (call[0].dtype() == DType::boolean) {
    fail("{}: {} holds no numbers; use the logical ops, or convert it with astype", call.op.name, call[0].spec());
  }
  return infer_same_dtype(call);
}

Specs infer_integers(const Call& call) {
  if (!is_integer(call[0].dtype())) {
    fail("{}: it takes integers, not {}; convert the operands with astype", call.op.name, call[0].spec());
  }
  return infer_same_dtype(call);
}

Specs infer_real(const Call& call) {
  require_floating(call.op.name, call[0].spec());
  return infer_same_dtype(call);
}

Specs infer_bool(const Call& call) {
  Specs specs = infer_same_dtype(call);
  specs[0].dtype = DType::boolean;
  return specs;
}

}  // namespace reel
