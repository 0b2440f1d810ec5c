// Runs the derivative rules that `wide` makes.

#include <array>

#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/internal/elementwise.h"
#include "reel/ops/internal/one_pass.h"
#include "reel/ops/internal/precision.h"

namespace reel {
namespace {

// The places of a call's tensors: the gradient, the two inputs, and the output.
constexpr size_t first_input = 1, output_place = 3, places = 4;

bool recomputes_output(const Op& op, DType dtype) {
  return is_half(dtype) && Positions::first(op.arity.most).without(op.keep.inputs).empty();
}

// Shows a rule the tensors of a call in their compute dtype. Each is fetched when the rule first reads it.
template <class Fetch>
class WideCall final : public Vjp {
 public:
  WideCall(const Op& op, const Tensor& grad, Fetch fetch)
      : op_(op), recomputes_(recomputes_output(op, grad.dtype())), fetch_(fetch), tensors_{in_compute_dtype(grad)} {}

  const Tensor& grad(size_t /*output*/) const override { return tensors_[0]; }
  Tensor take_grad() override { return std::move(tensors_[0]); }
  const Tensor& input(size_t i) const override { return at(first_input + i); }
  const Tensor& output(size_t /*i*/) const override { return at(output_place); }
  bool wants(size_t /*i*/) const override { return true; }
  const TensorSpec& spec(size_t i) const override { return input(i).spec(); }
  const Op& op() const override { return op_; }
  size_t input_count() const override { return op_.arity.most; }
  size_t output_count() const override { return 1; }
  const Attrs& attrs() const override { return attrs_; }

 private:
  const Tensor& at(size_t place) const {
    Tensor& tensor = tensors_.at(place);
    if (tensor.defined()) return tensor;
    if (place != output_place || !recomputes_) return tensor = in_compute_dtype(fetch_(place));
    for (size_t i = 0; i < input_count(); ++i) input(i);
    return tensor = dispatch_all(op_, std::span(tensors_).subspan(first_input, input_count()))[0];
  }

  const Op& op_;
  Attrs attrs_;
  bool recomputes_;
  Fetch fetch_;
  mutable std::array<Tensor, places> tensors_;
};

struct RuleAttrs {
  Rule rule;
  const Op* op;
  Flag rounds;  // No sum follows, so the result can have the gradient's dtype.
};

// It has an input for each place. A tensor that the rule cannot read is replaced by any number.
constexpr Op rule_op = one_pass_op({.name = "derivative"}, [](const Call& call) -> Tensors {
  const auto [rule, op, rounds] = call.attrs.as<RuleAttrs>();
  WideCall wide(*op, call[0], [&](size_t place) { return call[place]; });
  const Tensor result = rule(wide);
  return {rounds ? result.astype(call[0].dtype()) : result};
});

Tensor run_in_one_pass(Rule rule, Vjp& v) {
  const Op& op = v.op();
  std::array<Tensor, places> tensors;
  tensors.fill(allocate({}));
  int sums = -1;  // Over a broadcast, or of two inputs' tangents.
  for (size_t i = 0; i < v.input_count(); ++i) {
    if (op.keep.inputs.has(i)) tensors[first_input + i] = v.input(i);
    if (v.wants(i)) sums += v.spec(i).shape == v.grad().shape() ? 1 : 2;
  }
  if (op.keep.outputs && !recomputes_output(op, v.grad().dtype())) tensors[output_place] = v.output();
  tensors[0] = v.take_grad();
  return std::move(dispatch(rule_op, {tensors.data(), &tensors[1], &tensors[2], &tensors[3]},
                            RuleAttrs{rule, &op, sums == 0}, Positions::only(0))[0]);
}

}  // namespace

Tensor run_wide(Rule rule, Vjp& v) {
  if (suits_one_pass(v.grad()) && !Interceptor::any_active()) return run_in_one_pass(rule, v);
  if (!is_half(v.grad().dtype())) return rule(v);
  WideCall wide(v.op(), v.take_grad(),
                [&](size_t place) { return place == output_place ? v.output() : v.input(place - first_input); });
  return rule(wide);
}

}  // namespace reel
