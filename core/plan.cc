#include "reel/core/plan.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/log.h"

namespace reel {
namespace {

// A copy between an argument and the part of the scratch memory that the kernel uses in its place.
struct Stage {
  size_t position;
  size_t scratch_offset;
  Kernel copy;
};

bool interchangeable(const TensorSpec& a, const TensorSpec& b) { return a.dtype == b.dtype && a.same_layout(b); }

// Wraps a kernel in copies. Those before it convert the inputs to the specs that it asked for. Those after it convert
// its results to `outputs`.
Kernel with_staging(Kernel kernel, Backend& backend, const Call& call, const KernelRequest& request,
                    const Specs& outputs) {
  std::vector<Stage> before;
  std::vector<Stage> after;
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const TensorSpec& wanted = request.inputs[i];
    if (wanted.size() == 0 || interchangeable(call[i].spec(), wanted)) continue;
    before.push_back(
        {i, reserve_scratch(kernel.scratch_bytes, wanted.bytes()), backend.prepare_copy(call[i].spec(), wanted)});
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec& written = request.outputs[i];
    if (written.size() == 0 || interchangeable(written, outputs[i])) continue;
    after.push_back(
        {i, reserve_scratch(kernel.scratch_bytes, written.bytes()), backend.prepare_copy(written, outputs[i])});
  }
  if (before.empty() && after.empty()) return kernel;

  kernel.run = [run = std::move(kernel.run), before = std::move(before), after = std::move(after),
                input_count = request.inputs.size(), output_count = outputs.size()](const Buffers& buffers) {
    auto* scratch = static_cast<std::byte*>(buffers.scratch);
    InlineVector<const void*, 8> sources(buffers.inputs, buffers.inputs + input_count);
    InlineVector<void*, 3> destinations(buffers.outputs, buffers.outputs + output_count);
    for (const Stage& stage : before) {
      void* staged = scratch + stage.scratch_offset;
      stage.copy.run({&buffers.inputs[stage.position], &staged, nullptr});
      sources[stage.position] = staged;
    }
    for (const Stage& stage : after) destinations[stage.position] = scratch + stage.scratch_offset;
    run({sources.data(), destinations.data(), scratch});
    for (const Stage& stage : after) {
      const void* staged = destinations[stage.position];
      stage.copy.run({&staged, &buffers.outputs[stage.position], nullptr});
    }
  };
  return kernel;
}

KernelRequest request_for(const Call& call, const Specs& outputs) {
  KernelRequest request{call.op, call.attrs, {}, outputs};
  for (const Tensor* input : call.inputs) request.inputs.push_back(input->spec());
  return request;
}

// Also gives `outputs` the layouts that the kernel chose.
Kernel prepare_kernel(Backend& backend, const Call& call, Specs& outputs) {
  if (std::ranges::all_of(outputs, [](const TensorSpec& spec) { return spec.size() == 0; })) {
    return {.run = [](const Buffers&) {}, .implementation = "nothing to compute"};
  }
  KernelRequest request = request_for(call, outputs);
  Kernel kernel = call.op.prepare ? call.op.prepare(backend, request) : backend.prepare(request);
  if (!kernel.run) {
    if (!call.op.decompose) fail("{}: there is no kernel for {} on {}", call.op.name, call[0].spec(), call[0].device());
    return {.implementation = "decomposition"};
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].strides = request.outputs[i].strides;
  return with_staging(std::move(kernel), backend, call, request, outputs);
}

Positions overwritable_inputs(const Call& call, const TensorSpec& output) {
  Positions inputs;
  const size_t candidates = call.op.elementwise ? call.inputs.size() : call.op.updates_first_input ? 1 : 0;
  for (size_t i = 0; i < candidates; ++i) {
    if (interchangeable(call[i].spec(), output)) inputs = inputs | Positions::only(i);
  }
  return inputs;
}

}  // namespace

void require_one_device(const Call& call) {
  if (call.attrs.has_object()) return;
  for (const Tensor* input : call.inputs) {
    if (input->device() != call[0].device()) {
      fail("{}: the inputs are on {} and {}; move one with .to()", call.op.name, call[0].device(), input->device());
    }
  }
}

Plan make_plan(const Call& call) {
  require_one_device(call);
  Specs outputs = call.op.infer(call);
  Backend& backend = backend_for(call[0].device());
  Plan plan{{}, &backend, prepare_kernel(backend, call, outputs)};
  for (const TensorSpec& spec : outputs) {
    const std::vector<Positions>& given = plan.kernel.may_overwrite;
    const Positions inputs = given.empty() ? overwritable_inputs(call, spec) : given[plan.outputs.size()];
    plan.outputs.push_back({spec, spec.hash(), spec.bytes(), inputs});
  }
  if (logging::debug_enabled()) {
    logging::debug(message("prepared {}: {}", request_for(call, outputs), plan.kernel.implementation));
  }
  if (inspection::wraps_kernels()) inspection::wrap(plan.kernel, request_for(call, outputs));
  return plan;
}

}  // namespace reel
