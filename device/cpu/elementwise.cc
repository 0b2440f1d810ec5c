// Runs an elementwise op's formula over tensors of any layout.

#include <atomic>
#include <vector>

#include "reel/core/fail.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/loop_nest.h"
#include "reel/device/cpu/simd/element_types.h"
#include "reel/device/cpu/simd/formulas.h"

namespace reel::cpu {
namespace {

class ElementwiseKernel {
 public:
  ElementwiseKernel(const KernelRequest& request, Formula formula, LoopNest nest)
      : name_(request.op.name),
        formula_(formula),
        nest_(std::move(nest)),
        grain_(formula.costly ? element_grain / 4 : element_grain),
        output_bytes_(itemsize(request.outputs[0].dtype)) {
    block_ = {nest_.rows().size, nest_.columns().size, nest_.rows().strides[0]};
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      input_bytes_.push_back(itemsize(request.inputs[i].dtype));
      block_.inputs[i] = {nest_.rows().strides[i + 1], nest_.columns().strides[i + 1] == 0};
    }
    one_block_ = block_.rows * block_.columns == nest_.size() && nest_.size() < 2 * grain_;
  }

  void operator()(const Buffers& buffers) const {
    const bool valid = one_block_ ? formula_.loop(block_, buffers.inputs, buffers.outputs[0]) : run_blocks(buffers);
    if (!valid) fail("{}: {}", name_, formula_.domain_error);
  }

 private:
  [[gnu::noinline]] bool run_blocks(const Buffers& buffers) const {
    std::atomic<bool> valid = true;
    nest_.walk_in_parallel(grain_, [&](const Offsets& at, int64_t rows, int64_t columns) {
      std::array<const void*, 3> inputs{};
      for (size_t i = 0; i < input_bytes_.size(); ++i) {
        inputs[i] = advance(buffers.inputs[i], at[i + 1], input_bytes_[i]);
      }
      const ElementBlock block{rows, columns, block_.output_row_stride, block_.inputs};
      if (!formula_.loop(block, inputs.data(), advance(buffers.outputs[0], at[0], output_bytes_))) valid = false;
    });
    return valid;
  }

  std::string_view name_;
  Formula formula_;
  LoopNest nest_;  // Its tensors are the output and then the inputs.
  int64_t grain_;
  ElementBlock block_;
  bool one_block_;  // The whole op is `block_`, and stays on the calling thread.
  size_t output_bytes_;
  InlineVector<size_t, 3> input_bytes_;
};

}  // namespace

Kernel prepare_elementwise(KernelRequest& request) {
  const DType operand = request.inputs.back().dtype;
  if (is_half(operand) && can_fuse(request.op, operand, request.outputs[0].dtype))
    return prepare_as_fused_loop(request);
  const bool runs_as_u8 = operand == DType::i8 && find_formula(request.op, DType::u8).ignores_sign;
  for (Specs* specs : {&request.inputs, &request.outputs}) {
    for (TensorSpec& spec : *specs) convert_to(spec, runs_as_u8 ? spec.dtype : formula_dtype(spec.dtype));
  }
  const Formula formula = find_formula(request.op, runs_as_u8 ? DType::u8 : formula_dtype(operand));
  if (!formula.loop) return {};

  TensorSpec& output = request.outputs[0];
  const Shape order = inherited_order(request.inputs, output.shape);
  require_simple_rows(request.inputs, output.shape, order);
  output.lay_out(order);
  std::vector<Strides> strides{output.strides};
  for (const TensorSpec& input : request.inputs) strides.push_back(broadcast_strides(input, output.shape));
  return {.run = ElementwiseKernel(request, formula, LoopNest(output.shape, order, strides)),
          .implementation = "Highway"};
}

}  // namespace reel::cpu
