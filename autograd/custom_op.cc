#include "reel/autograd/custom_op.h"

#include <forward_list>
#include <mutex>

#include "reel/autograd/lists.h"
#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/ops/internal/rules.h"

namespace reel {

struct detail::CustomKernel {
  void operator()(const Buffers& buffers) const {
    KernelArguments arguments;
    arguments.inputs_ = inputs;
    arguments.outputs_ = outputs;
    arguments.attributes_ = attributes;
    arguments.input_data_ = buffers.inputs;
    arguments.output_data_ = buffers.outputs;
    definition->cpu(arguments);
  }

  const OpDefinition* definition;
  Specs inputs, outputs;
  std::vector<int64_t> attributes;
};

namespace {

struct DefinedOp : Op {
  OpDefinition definition;
};

const OpDefinition& definition_of(const Op& op) { return static_cast<const DefinedOp&>(op).definition; }

std::vector<int64_t> attributes_of(const Attrs& attrs) { return {attrs.begin(), attrs.end()}; }

Specs infer(const Call& call) {
  Specs inputs = specs_of(inputs_of(call)), outputs;
  for (TensorSpec& input : inputs) input.lay_out_row_major();
  for (const auto& [shape, dtype] : definition_of(call.op).shape_rule(inputs, attributes_of(call.attrs))) {
    outputs.push_back(call.result(shape, dtype));
  }
  if (outputs.empty()) fail("{}: the shape rule gave no output", call.op.name);
  return outputs;
}

Kernel prepare(Backend& backend, KernelRequest& request) {
  const OpDefinition& definition = definition_of(request.op);
  for (Specs* specs : {&request.inputs, &request.outputs}) {
    for (TensorSpec& spec : *specs) {
      spec.dtype = compute_dtype(spec.dtype);
      spec.lay_out_row_major();
    }
  }
  const Device device = request.inputs[0].device;
  if (device == Device::cpu()) {
    return {.run = detail::CustomKernel{&definition, request.inputs, request.outputs, attributes_of(request.attrs)},
            .implementation = "the user's"};
  }
  if (device.kind() != Device::Kind::cuda) {
    fail("{}: a CustomOp has no kernel for {}; move its inputs to the CPU with .to()", definition.name, device);
  }
  if (definition.cuda.empty()) fail("{}: it has no CUDA source, so it cannot run on {}", definition.name, device);
  return backend.prepare_source(request, definition.cuda);
}

Tensors reverse_rule(Vjp& v) {
  const OpDefinition& definition = definition_of(v.op());
  if (!definition.vjp)
    fail("{}: it has no vjp rule; give it one, or wrap its inputs in stop_gradient", definition.name);
  const std::vector<Tensor> inputs = inputs_of(v);
  std::vector<Tensor> outputs, grads;
  for (size_t i = 0; i < v.output_count(); ++i) {
    outputs.push_back(v.output(i));
    grads.push_back(v.grad(i));
  }
  const std::vector<Tensor> gradients =
      definition.vjp({inputs, outputs, filled(grads, specs_of(outputs)), attributes_of(v.attrs())});
  require_like(definition.name, "gradient", gradients, specs_of(inputs));
  return as_results(gradients);
}

Tensors forward_rule(const Jvp& j) {
  const std::vector<Tensor> inputs = inputs_of(j.call);
  const std::vector<Tensor> tangents = definition_of(j.call.op).jvp(
      {inputs, joined({j.outputs}), filled(joined({j.tangents}), specs_of(inputs)), attributes_of(j.call.attrs)});
  require_like(j.call.op.name, "tangent", tangents, specs_of(j.outputs));
  return as_results(tangents);
}

Tensors batch_rule(const Batch& b) {
  Tensors results = batching::over_leading_axes(b);
  for (size_t i = 0; i < b.outputs.size(); ++i) {
    if (results.size() != b.outputs.size() ||
        results[i].shape() != batching::with_examples(b.size, b.outputs[i].shape)) {
      fail("{}: it sets takes_batches, but its outputs do not keep a leading axis", b.call.op.name);
    }
  }
  return results;
}

// Plans, tapes and graphs point to their ops, so an op is never destroyed.
const Op* define(OpDefinition definition) {
  static auto& mutex = *new std::mutex;
  static auto& defined = *new std::forward_list<DefinedOp>;
  const std::scoped_lock lock(mutex);
  DefinedOp& op = defined.emplace_front();
  op.definition = std::move(definition);
  static_cast<Op&>(op) = {.name = op.definition.name,
                          .infer = infer,
                          .checks_values = true,
                          .keep = keep::everything,
                          .joint_vjp = reverse_rule,
                          .jvp = op.definition.jvp ? forward_rule : nullptr,
                          .batch = op.definition.takes_batches ? batch_rule : nullptr,
                          .prepare = prepare};
  return &op;
}

}  // namespace

size_t KernelArguments::checked_size(std::span<const TensorSpec> specs, const char* role, size_t i, DType dtype) {
  if (i >= specs.size()) fail("CustomOp: the kernel asks for {} {}, but there are {}", role, i, specs.size());
  if (specs[i].dtype != dtype) fail("CustomOp: the kernel takes {} {} as {}, but it is {}", role, i, dtype, specs[i]);
  return specs[i].size();
}

CustomOp::CustomOp(OpDefinition definition) {
  if (definition.name.empty() || !definition.shape_rule || !definition.cpu) {
    fail("CustomOp: an op needs a name, a shape rule and a CPU kernel");
  }
  op_ = define(std::move(definition));
}

std::vector<Tensor> CustomOp::operator()(const std::vector<Tensor>& inputs,
                                         const std::vector<int64_t>& attributes) const {
  if (inputs.empty()) fail("{}: an op needs an input, whose device it runs on", op_->name);
  return joined({dispatch_all(*op_, inputs, Shape(attributes.begin(), attributes.end()))});
}

}  // namespace reel
