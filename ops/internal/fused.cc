#include "reel/ops/internal/fused.h"

#include "reel/core/dispatch.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/reduction.h"

namespace reel {
namespace {

Specs results_of(const Call& call, const FusedLoop& loop) {
  Specs specs;
  for (const size_t output : loop.outputs) {
    specs.push_back(call.result(loop.instructions[output].result.shape, loop.instructions[output].result.dtype));
  }
  return specs;
}

Specs infer_norm(const Call& call) {
  const auto& fused = call.attrs.object<FusedNorm>();
  Specs specs = fused.norm->infer({*fused.norm, call.inputs.first(fused.input_count), call.attrs});
  if (!fused.after) return specs;
  const Specs results = results_of(call, fused.after->loop);
  specs[0] = results[0];
  for (size_t i = 1; i < results.size(); ++i) specs.push_back(results[i]);
  return specs;
}

std::string names_in(const FusedLoop& loop) {
  std::string names;
  for (const auto& instruction : loop.instructions) (names += names.empty() ? "" : " ") += instruction.op->name;
  return names;
}

Call without_addend(const Op& op, const Call& call) {
  return {op, call.inputs.first(call.inputs.size() - 1), call.attrs};
}

template <const Op& Base>
constexpr Op with_addend(std::string_view name, AttrLayout attributes = {}) {
  return {.name = name,
          .attributes = attributes,
          .infer = [](const Call& call) { return Base.infer(without_addend(Base, call)); },
          .decompose = [](const Call& call) -> Tensors {
            return {dispatch(without_addend(Base, call))[0] + *call.inputs.back()};
          }};
}

}  // namespace

FusedLoop FusedLoop::of(const Op& op, size_t operands, const TensorSpec& result) {
  FusedLoop loop;
  loop.shape = result.shape;
  loop.input_count = operands;
  loop.instructions.push_back({&op, {}, result});
  for (size_t i = 0; i < operands; ++i) loop.instructions[0].operands.push_back(i);
  loop.outputs = {0};
  return loop;
}

std::string FusedLoop::summary() const { return "[" + names_in(*this) + "]"; }

std::string FusedNorm::summary() const {
  return "[" + (before ? names_in(before->loop) + " " : "") + std::string(norm->name) +
         (after ? " " + names_in(after->loop) : "") + "]";
}

Positions FusedLoop::finished_inputs(size_t output) const {
  if (instructions[outputs[output]].op == &prim::sum) return {};
  Positions finished = Positions::first(input_count);
  for (size_t later = outputs[output] + 1; later < instructions.size(); ++later) {
    for (const size_t operand : instructions[later].operands) finished = finished.without(Positions::only(operand));
  }
  return finished;
}

constinit const Op fused::loop{
    .name = "fused",
    .infer = [](const Call& call) { return results_of(call, call.attrs.object<FusedLoop>()); },
    .elementwise = true,
};

constinit const Op fused::norm{.name = "fused", .attributes = layout_of<NormAttrs>(), .infer = infer_norm};

constinit const Op fused::matmul_add = with_addend<prim::matmul>("matmul_add");

constinit const Op fused::conv2d_add = with_addend<prim::conv2d>("conv2d_add", layout_of<ConvAttrs>());

constinit const Op fused::conv2d_backward_parameters{
    .name = "conv2d_backward_parameters",
    .attributes = layout_of<ConvAttrs>(),
    .infer =
        [](const Call& call) {
          Specs specs = prim::conv2d_backward_weight.infer(call);
          specs.push_back(call.result({call[0].shape()[1]}, call[0].dtype()));
          return specs;
        },
    .decompose = [](const Call& call) -> Tensors {
      return {dispatch_one(prim::conv2d_backward_weight, {&call[0], &call[1]}, call.attrs), sum(call[0], {0, 2, 3})};
    },
};

}  // namespace reel
