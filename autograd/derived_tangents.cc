#include "reel/autograd/derived_tangents.h"

#include "reel/autograd/gradients.h"
#include "reel/autograd/lists.h"
#include "reel/ops/internal/rules.h"
#include "reel/ops/reduction.h"
#include "reel/ops/view.h"

namespace reel {
namespace {

// A call in forward mode, as its reverse rules see it.
class Reversed final : public Vjp {
 public:
  Reversed(const Jvp& j, Tensors grads) : j_(j), grads_(std::move(grads)) {}

  const Tensor& grad(size_t output) const override { return grads_[output]; }
  Tensor take_grad() override { return grads_[0]; }
  const Tensor& input(size_t i) const override { return j_.input(i); }
  const Tensor& output(size_t i) const override { return j_.output(i); }
  bool wants(size_t i) const override { return j_.has(i); }
  const TensorSpec& spec(size_t i) const override { return j_.input(i).spec(); }
  const Op& op() const override { return j_.call.op; }
  size_t input_count() const override { return j_.tangents.size(); }
  size_t output_count() const override { return j_.outputs.size(); }
  const Attrs& attrs() const override { return j_.call.attrs; }

 private:
  const Jvp& j_;
  Tensors grads_;
};

}  // namespace

Tensors elementwise_tangents(const Jvp& j) {
  Tensor total;
  for (size_t i = 0; i < j.tangents.size(); ++i) {
    if (!j.has(i)) continue;
    Reversed reversed(j, {j.tangent(i)});
    total = add_defined(std::move(total), j.call.op.vjp[i](reversed));
  }
  const DType dtype = j.output().dtype();
  return {total.defined() && total.dtype() == compute_dtype(dtype) ? total.astype(dtype) : std::move(total)};
}

Tensors transposed_tangents(const Jvp& j) {
  const Op& op = j.call.op;
  std::vector<size_t> differentiable;
  detail::Sources zeros;
  for (size_t i = 0; i + op.auxiliary_outputs < j.outputs.size(); ++i) {
    if (!is_floating(j.output(i).dtype())) continue;
    differentiable.push_back(i);
    zeros.emplace_back(repeated_zero(j.output(i).spec()));
  }
  std::vector<Tensor> seeds;
  const auto reverse_rule = [&](std::vector<Tensor> given) {
    Tensors grads(j.outputs.size());
    for (size_t i = 0; i < given.size(); ++i) grads[differentiable[i]] = std::move(given[i]);
    Reversed reversed(j, std::move(grads));
    const Tensors joint = op.joint_vjp ? op.joint_vjp(reversed) : Tensors();
    std::vector<Tensor> gradients;
    for (size_t i = 0; i < j.tangents.size(); ++i) {
      const Tensor gradient = !j.has(i) ? Tensor() : op.joint_vjp ? joint[i] : op.vjp[i](reversed);
      if (!gradient.defined()) continue;
      gradients.push_back(sum_to(gradient, j.input(i).shape()));
      seeds.push_back(j.tangent(i));
    }
    return gradients;
  };
  const detail::Linearization linearization(op.name, over_tensors(reverse_rule), zeros);
  std::vector<Tensor> found = linearization.pull_back(seeds);
  Tensors tangents(j.outputs.size());
  for (size_t i = 0; i < found.size(); ++i) tangents[differentiable[i]] = std::move(found[i]);
  return tangents;
}

}  // namespace reel
