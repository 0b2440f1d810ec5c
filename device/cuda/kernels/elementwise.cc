// Elementwise ops and fused loops. An eager op is a fused loop of one instruction.

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/loop.h"
#include "reel/device/cuda/kernels.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cuda {
namespace {

bool is_sum(const FusedLoop::Instruction& instruction) { return instruction.op == &prim::sum; }

// A REAL row of ops/internal/primitives.h, as text.
struct RealFormula {
  const Op* op;
  std::string_view operands, formula, definitions;
};

#define REEL_NO_FORMULA(name)
#define REEL_FORMULA(name, cost, operands, formula, ...) {&prim::name, #operands, #formula, #__VA_ARGS__},
constexpr RealFormula real_formulas[] = {REEL_PRIMITIVES(REEL_NO_FORMULA, REEL_FORMULA)};

#define REEL_TEXT(...) #__VA_ARGS__
#define REEL_EXPANDED_TEXT(...) REEL_TEXT(__VA_ARGS__)
constexpr std::string_view formula_constants = REEL_EXPANDED_TEXT(REEL_FORMULA_CONSTANTS);

// Returns the name of the function that computes an op. For a REAL row, it also adds that function to the loop's
// source. The other ops have functions in formulas.cuh, under their own names.
std::string function_for(Loop& loop, const Op& op) {
  const auto* row = std::ranges::find(real_formulas, &op, &RealFormula::op);
  if (row == std::end(real_formulas)) return message("formula::{}", op.name);

  std::string parameters;
  for (const char letter : row->operands)
    parameters += message("{}{}", letter, letter == '(' || letter == ',' ? "T " : "");
  const std::string body = row->definitions.empty() ? message("return {};", row->formula)
                                                    : message("const T {}; return {};", row->definitions, row->formula);
  // polygamma.cuh is slow to compile, so only the kernels that need it include it.
  if (body.find("digamma(") != std::string::npos || body.find("polygamma(") != std::string::npos) {
    loop.include("polygamma.cuh");
  }
  loop.define(message("namespace reel::cuda::formula {{ {} }}", formula_constants));
  loop.define(message("namespace reel::cuda::formula {{ template <class T> __device__ T row_{}{} {{ {} }} }}", op.name,
                      parameters, body));
  return message("formula::row_{}", op.name);
}

// Only Reel's own ops have formulas, so the name of a user's op never reaches the source.
bool has_formula(const Op& op) {
  return op.elementwise && &op != &prim::adamw_update && std::ranges::count(prim::all(), &op) > 0;
}

// Writes one kernel. It computes the sums over `axes`, if given. With `last`, it also writes the outputs that are not
// sums.
Kernel write_kernel(Gpu& gpu, const KernelRequest& request, const FusedLoop& fused, const Shape& order,
                    std::optional<AxisSet> axes, bool last) {
  Loop loop(request.op.name, fused.shape, order);
  Loop::Reduction reduction{axes.value_or(AxisSet{})};
  std::string& lines = reduction.step;
  for (size_t i = 0; i < fused.input_count; ++i) loop.read(message("v{}", i), input(i), request.inputs[i]);
  lines = instruction_lines(gpu, loop, fused, "v");

  for (size_t i = 0; i < fused.outputs.size(); ++i) {
    const FusedLoop::Instruction& instruction = fused.instructions[fused.outputs[i]];
    const TensorSpec& spec = request.outputs[i];
    if (!is_sum(instruction) && last) {
      loop.write(message("y{}", i), output(i), spec);
      lines += message("y{} = v{};\n", i, fused.input_count + fused.outputs[i]);
    } else if (is_sum(instruction) && instruction.summed.bits == reduction.axes.bits) {
      loop.write(message("y{}", i), output(i), with_reduced_axes(spec, fused.shape, reduction.axes));
      reduction.totals.emplace_back(message("sum{}", i), message("Sum<{}>", wide_name(spec.dtype)));
      lines += message("sum{}.add(v{});\n", i, instruction.operands[0]);
      reduction.finish += message("y{0} = sum{0}.value;\n", i);
    }
  }
  return axes ? loop.reduce(gpu, reduction) : loop.map(gpu, lines);
}

// Sums over different axes need a kernel each. An output may alias an input, so only the last kernel writes the outputs
// that are not sums.
Kernel prepare_loop(Gpu& gpu, KernelRequest& request, const FusedLoop& fused) {
  const Shape order = inherited_order(request.inputs, fused.shape);
  TensorSpec whole{fused.shape};
  whole.lay_out(order);
  std::vector<uint64_t> summed;
  for (size_t i = 0; i < fused.outputs.size(); ++i) {
    const FusedLoop::Instruction& instruction = fused.instructions[fused.outputs[i]];
    TensorSpec& spec = request.outputs[i];
    lay_out_result(spec, whole, {instruction.summed, spec.ndim() == whole.ndim()});
    if (is_sum(instruction) && std::ranges::count(summed, instruction.summed.bits) == 0) {
      summed.push_back(instruction.summed.bits);
    }
  }
  if (summed.empty()) return write_kernel(gpu, request, fused, order, std::nullopt, true);
  std::vector<Kernel> kernels;
  kernels.reserve(summed.size());
  for (const uint64_t axes : summed) {
    kernels.push_back(write_kernel(gpu, request, fused, order, AxisSet{axes}, axes == summed.back()));
  }
  return one_after_another(std::move(kernels));
}

Kernel prepare_fused_loop(Gpu& gpu, KernelRequest& request) {
  return prepare_loop(gpu, request, request.attrs.object<FusedLoop>());
}

}  // namespace

// Each value is rounded as a tensor of its dtype would be. The compiler drops the values that a kernel does not need.
std::string instruction_lines(const Gpu& gpu, Loop& loop, const FusedLoop& fused, std::string_view prefix) {
  std::string lines;
  for (size_t i = 0; i < fused.instructions.size(); ++i) {
    const auto& [op, operands, result, summed] = fused.instructions[i];
    if (op == &prim::sum) continue;
    std::string value;
    for (const size_t operand : operands) value += message("{}{}{}", value.empty() ? "" : ", ", prefix, operand);
    if (op->checks_values) value += ", " + loop.alarm(gpu);
    if (op != &prim::astype) value = message("{}({})", function_for(loop, *op), value);
    lines += message("const auto {}{} = rounded<{}>({});\n", prefix, fused.input_count + i, result.dtype, value);
  }
  return lines;
}

bool can_fuse(const Op& op) { return has_formula(op) || &op == &prim::astype || &op == &prim::sum; }

Kernel prepare_elementwise(Gpu& gpu, KernelRequest& request) {
  if (!has_formula(request.op)) return {};
  return prepare_loop(gpu, request, FusedLoop::of(request.op, request.inputs.size(), request.outputs[0]));
}

extern constinit const KernelTable fused_loop_kernels = {
    {&fused::loop, prepare_fused_loop},
};

}  // namespace reel::cuda
