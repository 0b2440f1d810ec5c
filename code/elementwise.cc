#include "reel/code/elementwise.h"

#include <cmath>
#include <unordered_map>

#include "reel/ops/internal/primitives.h"

namespace reel::code {
namespace {

// A register on which a formula can use the vocabulary of ops/internal/primitives.h.
struct V {
  Builder* builder;
  Reg reg;

  DType dtype() const { return builder->type(reg).dtype; }
  V with(Reg other) const { return {builder, other}; }
  V number(double value) const { return with(builder->number(dtype(), value)); }
  V bits(uint64_t word) const { return with(builder->constant({dtype(), 1}, word)); }
  uint64_t sign_bit() const { return uint64_t{1} << (8 * itemsize(dtype()) - 1); }
  V as(DType other) const { return with(builder->convert(reg, other)); }
  V compute(Code code, V other) const { return with(builder->compute(code, {reg, other.reg})); }
};

// Only masks can differ in their dtypes.
V bitwise(Code code, V a, V b) {
  return a.dtype() == b.dtype() ? a.compute(code, b) : a.as(DType::i32).compute(code, b.as(DType::i32));
}

V operator&(V a, V b) { return bitwise(Code::bit_and, a, b); }
V operator|(V a, V b) { return bitwise(Code::bit_or, a, b); }
V operator^(V a, V b) { return bitwise(Code::bit_xor, a, b); }
V operator!(V mask) { return mask ^ mask.bits(UINT64_MAX); }
V operator+(V a, V b) { return a.compute(Code::add, b); }
V operator-(V a, V b) { return a.compute(Code::subtract, b); }
V operator*(V a, V b) { return a.compute(Code::multiply, b); }
V operator/(V a, V b) { return a.compute(Code::divide, b); }
V operator-(V x) { return is_floating(x.dtype()) ? x ^ x.bits(x.sign_bit()) : x.number(0) - x; }
V operator==(V a, V b) { return a.compute(Code::equal, b); }
V operator<(V a, V b) { return a.compute(Code::less, b); }
V operator<=(V a, V b) { return is_floating(a.dtype()) ? a.compute(Code::less_equal, b) : !(b < a); }
V differ(V a, V b) { return is_floating(a.dtype()) ? a.compute(Code::not_equal, b) : !(a == b); }

V where(V mask, V a, V b) { return a.with(a.builder->select(mask.reg, a.reg, b.reg)); }
V zero_where(V mask, V x) { return where(mask, x.number(0), x); }
V abs(V x) { return is_floating(x.dtype()) ? x & x.bits(~x.sign_bit()) : where(x < x.number(0), -x, x); }
V copysign(V x, V sign) { return abs(x) | (sign & sign.bits(sign.sign_bit())); }
V sqrt(V x) { return x.with(x.builder->compute(Code::sqrt, {x.reg})); }
V neg_mul_add(V a, V b, V c) { return a.with(a.builder->compute(Code::neg_mul_add, {a.reg, b.reg, c.reg})); }

V rounded(V x, Rounding way) { return x.with(x.builder->compute(Code::round, {x.reg}, static_cast<int64_t>(way))); }
V floor(V x) { return rounded(x, Rounding::down); }
V ceil(V x) { return rounded(x, Rounding::up); }
V round(V x) { return rounded(x, Rounding::to_even); }
V trunc(V x) { return rounded(x, Rounding::toward_zero); }

V maximum(V a, V b) {
  return is_floating(a.dtype()) ? where(differ(a, a), a, a.compute(Code::larger, b)) : where(a < b, b, a);
}
V minimum(V a, V b) {
  return is_floating(a.dtype()) ? where(differ(a, a), a, a.compute(Code::smaller, b)) : where(b < a, b, a);
}

using Formulas = std::unordered_map<const Op*, V (*)(V, V, V)>;

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define REEL_ROW(name, formula) \
  {&prim::name, []([[maybe_unused]] V a, [[maybe_unused]] V b, [[maybe_unused]] V c) { return formula; }}

Formulas formulas_on_bools() {
  return {REEL_ROW(add, a | b),           REEL_ROW(maximum, a | b),
          REEL_ROW(bitwise_or, a | b),    REEL_ROW(multiply, a & b),
          REEL_ROW(minimum, a & b),       REEL_ROW(bitwise_and, a & b),
          REEL_ROW(bitwise_xor, a ^ b),   REEL_ROW(not_equal, a ^ b),
          REEL_ROW(equal, !(a ^ b)),      REEL_ROW(less, (!a) & b),
          REEL_ROW(less_equal, (!a) | b), REEL_ROW(where, where(a, b.as(DType::i32), c.as(DType::i32)))};
}

Formulas formulas_on_numbers() {
  Formulas formulas{
      REEL_ROW(add, a + b),
      REEL_ROW(subtract, a - b),
      REEL_ROW(multiply, a * b),
      REEL_ROW(maximum, maximum(a, b)),
      REEL_ROW(minimum, minimum(a, b)),
      REEL_ROW(negative, -a),
      REEL_ROW(abs, abs(a)),
      REEL_ROW(sign, where(a.number(0) < a, a.number(1), where(a < a.number(0), a.number(-1), a))),
      REEL_ROW(relu, zero_where(a <= a.number(0), a)),
      REEL_ROW(equal, a == b),
      REEL_ROW(not_equal, differ(a, b)),
      REEL_ROW(less, a < b),
      REEL_ROW(less_equal, a <= b),
      REEL_ROW(where, where(a, b, c)),
      REEL_ROW(bitwise_and, a & b),
      REEL_ROW(bitwise_or, a | b),
      REEL_ROW(bitwise_xor, a ^ b),
  };

  // The cheap REAL rows join them, if the vocabulary above is enough for their formulas.
  const auto add = [&]<class F>(const Op& op, F /*formula*/) {
    struct Number {
      V operator()(double value) const { return like.number(value); }
      V like;
    };
    if constexpr (std::is_invocable_v<F, Number, V, V, V>) {
      formulas[&op] = [](V a, V b, V c) { return F()(Number{a}, a, b, c); };
    }
  };
#define REEL_SECOND(second, ...) auto second, [[maybe_unused]] auto __VA_ARGS__
#define REEL_PARAMETERS(first, ...) auto first __VA_OPT__(, REEL_SECOND(__VA_ARGS__)), auto...
#define REEL_SKIP(...)
#define REEL_costly(...)
#define REEL_cheap(name, operands, formula) \
  add(prim::name, []([[maybe_unused]] auto T, REEL_PARAMETERS operands) -> decltype(formula) { return formula; });
#define REEL_REAL(name, cost, ...) REEL_##cost(name, __VA_ARGS__)
  REEL_PRIMITIVES(REEL_SKIP, REEL_REAL)
  return formulas;
}
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

const Formulas& formulas_for(DType operand) {
  static const auto *const on_bools = new Formulas(formulas_on_bools()), *const on_numbers =
                                                                             new Formulas(formulas_on_numbers());
  return operand == DType::boolean ? *on_bools : *on_numbers;
}

// The address of the C library's function for an op, or 0.
template <class T>
int64_t library_function(const Op& op) {
  T (*unary)(T) = nullptr;
  T (*binary)(T, T) = nullptr;
#define REEL_UNARY(name) \
  if (&op == &prim::name) unary = [](T x) { return std::name(x); };
  // clang-format off
  REEL_UNARY(exp) REEL_UNARY(expm1) REEL_UNARY(log) REEL_UNARY(log1p) REEL_UNARY(log2)
  REEL_UNARY(sin) REEL_UNARY(cos) REEL_UNARY(tan) REEL_UNARY(asin) REEL_UNARY(acos) REEL_UNARY(atan)
      // clang-format on
      if (&op == &prim::pow) binary = [](T x, T y) { return std::pow(x, y); };
  if (&op == &prim::atan2) binary = [](T y, T x) { return std::atan2(y, x); };
  return unary ? reinterpret_cast<int64_t>(unary) : reinterpret_cast<int64_t>(binary);
}

}  // namespace

bool is_inline(const Op& op, DType operand) { return formulas_for(operand).contains(&op); }

Reg apply(Builder& builder, const Op& op, DType operand, std::span<const Reg> operands) {
  const auto nth = [&](size_t i) { return V{&builder, operands[std::min(i, operands.size() - 1)]}; };
  return formulas_for(operand).at(&op)(nth(0), nth(1), nth(2)).reg;
}

std::optional<Reg> apply_to_scalars(Builder& builder, const Op& op, std::span<const Reg> operands) {
  const DType dtype = builder.type(operands[0]).dtype;
  const int64_t function = dtype == DType::f64 ? library_function<double>(op) : library_function<float>(op);
  if (!is_floating(dtype) || function == 0) return std::nullopt;
  return operands.size() == 1 ? builder.compute(Code::function, {operands[0]}, function)
                              : builder.compute(Code::function, {operands[0], operands[1]}, function);
}

Reg cast(Builder& builder, Reg value, DType from, DType to) {
  if (from == to) return value;
  const V x{&builder, value};
  if (from == DType::boolean) return builder.select(value, builder.number(to, 1), builder.number(to, 0));
  if (to == DType::boolean) return differ(x, x.number(0)).reg;
  const V converted = x.as(to);
  if (!is_floating(from) || is_floating(to)) return converted.reg;
  // NaN becomes 0, and the rest saturate.
  const V limit = x.number(std::ldexp(1, detail::info(to).digits)), lowest = converted.bits(converted.sign_bit());
  const V saturated = where(limit <= x, converted.bits(converted.sign_bit() - 1), converted);
  return zero_where(differ(x, x), where(x < -limit, lowest, saturated)).reg;
}

}  // namespace reel::code
