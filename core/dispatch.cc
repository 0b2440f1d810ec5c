#include "reel/core/dispatch.h"

#include <array>
#include <vector>

#include "reel/core/allocator.h"
#include "reel/core/autocast.h"
#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/core/lineage.h"
#include "reel/core/log.h"
#include "reel/core/plan.h"
#include "reel/core/tensor_memory.h"

namespace reel {
namespace {

Tensors run_decomposition(const Call& call) {
  const Autocast exact(std::nullopt);
  Tensors outputs = call.op.decompose(call);
  // Interceptors mark results, so a result must never be an input, or a constant that other code can see.
  for (Tensor& output : outputs) output = make_alias(output);
  pass_lineage_on(call, outputs);
  return outputs;
}

[[gnu::noinline]] Tensors run_view(const Call& call) {
  require_values(call.op.name, call[0]);
  TensorSpec spec = std::move(call.op.infer(call)[0]);
  std::optional<View> view = call.op.view(call, spec.shape);
  if (!view) return run_decomposition(call);
  spec.strides = std::move(view->strides);
  Tensors outputs;
  outputs.push_back(make_view(call[0], spec, view->offset));
  pass_lineage_on(call, outputs);
  return outputs;
}

// Takes the buffer of a donated input for the output, or else allocates one.
Tensor make_output(const Plan::Output& output, const Call& call, Positions& donated) {
  // A small tensor's elements live in its node, so a new tensor costs less than a view of the old one.
  if (!donated.empty() && output.bytes > detail::TensorNode::payload_bytes) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (donated.has(i) && output.may_overwrite.has(i) && is_sole_owner(call[i])) {
        donated = donated.without(Positions::only(i));
        return make_view(call[i], output.spec, 0);
      }
    }
  }
  return allocate(output.spec, output.spec_hash, output.bytes);
}

[[gnu::flatten]] Tensors run_kernel(const Plan& plan, const Call& call) {
  // The addresses of the inputs, and then those of the outputs.
  const size_t input_count = call.inputs.size();
  std::array<void*, 12> few;
  std::vector<void*> many;
  if (input_count + plan.outputs.size() > few.size()) many.resize(input_count + plan.outputs.size());
  void** const addresses = many.empty() ? few.data() : many.data();
  void** next = addresses;
  uint64_t any_lineage = 0;
  for (const Tensor* input : call.inputs) {
    *next++ = require_values(call.op.name, *input);
    any_lineage |= lineage_of(*input);
  }

  // Everything is allocated before the kernel starts, so a lack of memory leaves every input as it was.
  Tensors outputs;
  Positions donated = call.donated;
  for (const Plan::Output& output : plan.outputs) {
    *next++ = outputs.emplace_back(make_output(output, call, donated)).node().data;
  }
  if (any_lineage != 0) pass_lineage_on(call, outputs);
  Storage scratch;
  if (plan.kernel.scratch_bytes > 0) scratch = plan.backend->allocator().allocate(plan.kernel.scratch_bytes);

  plan.kernel.run({addresses, addresses + input_count, scratch.data()});
  return outputs;
}

[[gnu::noinline]] Tensors run_without_cache(const Call& call) {
  const Plan plan = make_plan(call);
  return plan.kernel.run ? run_kernel(plan, call) : run_decomposition(call);
}

[[gnu::always_inline]] inline Tensors run(const Call& call) {
  if (call.op.view) return run_view(call);
  const Plan* plan = cached_plan(call);
  if (!plan) return run_without_cache(call);
  return plan->kernel.run ? run_kernel(*plan, call) : run_decomposition(call);
}

[[gnu::noinline]] Tensors run_inspected(const Call& call) {
  const inspection::OpChecker* checker = inspection::op_checker();
  if (call.op.view && logging::enabled(logging::Level::trace)) {
    logging::write(logging::Level::trace,
                   message("{}({}) on {}: a view", call.op.name, call[0].spec(), call[0].device()));
  }
  // An op with an object, such as control flow, computes nothing itself: the ops of its bodies are checked.
  if (!checker || call.op.view || call.attrs.has_object() || inspection::Unchecked::is_active()) return run(call);
  const inspection::Unchecked inside;
  Tensors results = run(Call{call.op, call.inputs, call.attrs});
  checker->check(call, results);
  return results;
}

}  // namespace

Tensors dispatch(const Call& call) {
  if (Interceptor::any_active()) return Interceptor::Turn()->intercept(call);
  if (inspection::may_be_on.load(std::memory_order_relaxed)) [[unlikely]] {
    return run_inspected(call);
  }
  return run(call);
}

Specs infer_untrusted(const Op& op, std::span<const TensorSpec> inputs, const Attrs& attrs) {
  if (inputs.size() < op.arity.least || inputs.size() > op.arity.most) {
    fail("{}: it cannot take {} inputs", op.name, inputs.size());
  }
  Tensors placeholders;
  for (const TensorSpec& spec : inputs) placeholders.push_back(make_placeholder(spec));
  return with_call(op, placeholders, attrs, [&](const Call& call) {
    if (op.check) op.check(call);
    return op.infer(call);
  });
}

}  // namespace reel
