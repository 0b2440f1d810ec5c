#include "reel/ops/internal/one_pass.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "reel/core/autocast.h"
#include "reel/core/dispatch.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/numbers.h"

namespace reel {
namespace {

// Calls an op's formula on placeholders, and lists the ops that it runs.
class Recorder final : public Interceptor {
 public:
  Recorder(const Op& op, const Specs& specs, const Attrs& attrs) {
    for (const TensorSpec& spec : specs) inputs_.push_back(make_placeholder(spec));
    const std::vector<Tensor> given = inputs_;
    const Autocast exact(std::nullopt);
    attach();
    result_ = with_call(op, given, attrs, op.decompose)[0];
    detach();
  }

  bool passes_ops_on() const override { return false; }

  Tensors intercept(const Call& call) override {
    if (std::ranges::none_of(call.inputs, [](const Tensor* x) { return is_placeholder(*x); })) return dispatch(call);
    Step& step = steps_.emplace_back(Step{&call.op, {}, make_placeholder(call.op.infer(call)[0])});
    for (const Tensor* x : call.inputs) {
      step.operands.push_back(*x);
      if (!is_placeholder(*x)) inputs_.push_back(*x);
    }
    return {step.result};
  }

  const TensorSpec& result() const { return result_.spec(); }

  // The op's inputs, and then the formula's constants.
  const std::vector<Tensor>& inputs() const { return inputs_; }

  // Null if the back end cannot fuse the steps.
  std::shared_ptr<const FusedLoop> loop(const Backend& backend) const {
    const auto is_result = [&](const Step& step) { return &step.result.node() == &result_.node(); };
    if (steps_.empty() || !is_result(steps_.back())) return nullptr;
    if (steps_.size() > FusedLoop::max_instructions || inputs_.size() > FusedLoop::max_inputs) return nullptr;
    auto loop = std::make_shared<FusedLoop>();
    loop->shape = result_.shape();
    loop->input_count = inputs_.size();
    loop->outputs.push_back(steps_.size() - 1);
    std::vector<const detail::TensorNode*> values;
    for (const Tensor& x : inputs_) {
      if (is_placeholder(x) ? !broadcasts_to(x.shape(), loop->shape) : x.ndim() > 0) return nullptr;
      values.push_back(&x.node());
    }
    for (const auto& [op, operands, result] : steps_) {
      if (op == &prim::sum || !backend.can_fuse(*op, operands.back().dtype(), result.dtype())) return nullptr;
      loop->instructions.push_back({op, {}, TensorSpec::row_major(op->name, loop->shape, result.dtype())});
      for (const Tensor& x : operands) {
        loop->instructions.back().operands.push_back(std::ranges::find(values, &x.node()) - values.begin());
      }
      values.push_back(&result.node());
    }
    return loop;
  }

 private:
  struct Step {
    const Op* op;
    Tensors operands;
    Tensor result;
  };

  std::vector<Tensor> inputs_;
  std::vector<Step> steps_;
  Tensor result_;
};

}  // namespace

bool suits_one_pass(const Tensor& x) {
  constexpr int64_t large = 4096;
  return x.size() >= large && x.device() == Device::cpu() && !has_recipe(x) && !Interceptor::any_keeps_ops() &&
         !inspection::op_checker();
}

Specs detail::infer_one_pass(const Call& call) {
  Specs specs;
  for (const Tensor* input : call.inputs) specs.push_back(input->spec());
  const Recorder recorder(call.op, specs, call.attrs);
  return {call.result(recorder.result().shape, recorder.result().dtype)};
}

Kernel detail::prepare_one_pass(Backend& backend, KernelRequest& request) {
  const Recorder recorder(request.op, request.inputs, request.attrs);
  const Attrs attrs({}, recorder.loop(backend));
  if (!attrs.has_object()) return {};
  KernelRequest fused{fused::loop, attrs, {}, request.outputs};
  for (const Tensor& input : recorder.inputs()) fused.inputs.push_back(input.spec());
  Kernel kernel = backend.prepare(fused);
  const size_t count = request.inputs.size();
  request.inputs = {fused.inputs.begin(), fused.inputs.begin() + count};
  request.outputs = fused.outputs;
  kernel.run = [run = std::move(kernel.run), inputs = recorder.inputs(), count](const Buffers& buffers) {
    std::array<const void*, FusedLoop::max_inputs> all{};
    for (size_t i = 0; i < inputs.size(); ++i) all[i] = i < count ? buffers.inputs[i] : inputs[i].node().data;
    run({all.data(), buffers.outputs, buffers.scratch});
  };
  return kernel;
}

Tensor in_one_pass(const Op& op, std::initializer_list<const Tensor*> inputs, Positions donated) {
  const Attrs none;
  const Call call{op, {inputs.begin(), inputs.size()}, none, donated};
  const bool fuses = std::ranges::any_of(inputs, [](const Tensor* x) { return suits_one_pass(*x); }) &&
                     (op.vjp[0] || !Interceptor::any_active());
  return std::move((fuses ? dispatch(call) : op.decompose(call))[0]);
}

}  // namespace reel
