#include "reel/ops/fused.h"

#include "reel/core/dispatch.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/primitives.h"
#include "reel/ops/reduction.h"

namespace reel {
namespace {

Specs infer_loop(const Call& call) {
  const auto& loop = call.attrs.object<FusedLoop>();
  Specs specs;
  for (const size_t output : loop.outputs) {
    specs.push_back(call.result(loop.instructions[output].result.shape, loop.instructions[output].result.dtype));
  }
  return specs;
}

Call without_addend(const Op& op, const Call& call) {
  return {op, call.inputs.first(call.inputs.size() - 1), call.attrs};
}

template <const Op& Base>
constexpr Op with_addend(std::string_view name) {
  return {.name = name,
          .infer = [](const Call& call) { return Base.infer(without_addend(Base, call)); },
          .decompose = [](const Call& call) -> Tensors {
            return {dispatch(without_addend(Base, call))[0] + *call.inputs.back()};
          }};
}

}  // namespace

std::string FusedLoop::summary() const {
  std::string names;
  for (const Instruction& instruction : instructions) (names += names.empty() ? "[" : " ") += instruction.op->name;
  return names + "]";
}

Positions FusedLoop::finished_inputs(size_t output) const {
  if (instructions[outputs[output]].op == &prim::sum) return {};
  Positions finished = Positions::first(input_count);
  for (size_t later = outputs[output] + 1; later < instructions.size(); ++later) {
    for (const size_t operand : instructions[later].operands) finished = finished.without(Positions::only(operand));
  }
  return finished;
}

constinit const Op fused::loop{.name = "fused", .infer = infer_loop, .elementwise = true};

constinit const Op fused::matmul_add = with_addend<prim::matmul>("matmul_add");

constinit const Op fused::conv2d_add = with_addend<prim::conv2d>("conv2d_add");

constinit const Op fused::conv2d_backward_parameters{
    .name = "conv2d_backward_parameters",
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
