#include "reel/ops/wide_rules.h"

#include <array>

#include "reel/ops/conversion.h"

namespace reel {
namespace {

// A call of at most two inputs. It converts a tensor when the rule first reads it.
class WideCall final : public Vjp {
 public:
  explicit WideCall(Vjp& narrow) : narrow_(narrow), grad_(in_compute_dtype(narrow.take_grad())) {}

  const Tensor& grad(size_t /*output*/) const override { return grad_; }
  Tensor take_grad() override { return std::move(grad_); }

  const Tensor& input(size_t i) const override {
    if (!inputs_.at(i).defined()) inputs_[i] = in_compute_dtype(narrow_.input(i));
    return inputs_[i];
  }

  const Tensor& output(size_t i) const override {
    if (output_.defined()) return output_;
    if (!Positions::first(input_count()).without(op().keep.inputs).empty()) {
      return output_ = in_compute_dtype(narrow_.output(i));
    }
    for (size_t k = 0; k < input_count(); ++k) input(k);
    return output_ = dispatch_all(op(), std::span(inputs_).first(input_count()), attrs())[0];
  }

  bool wants(size_t i) const override { return narrow_.wants(i); }
  const TensorSpec& spec(size_t i) const override { return narrow_.spec(i); }
  const Op& op() const override { return narrow_.op(); }
  size_t input_count() const override { return narrow_.input_count(); }
  size_t output_count() const override { return 1; }
  const Attrs& attrs() const override { return narrow_.attrs(); }

 private:
  const Vjp& narrow_;
  Tensor grad_;
  mutable std::array<Tensor, 2> inputs_;
  mutable Tensor output_;
};

}  // namespace

Tensor run_in_f32(Rule rule, Vjp& v) {
  WideCall call(v);
  return rule(call);
}

}  // namespace reel
