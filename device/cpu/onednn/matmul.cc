// Matrix products in f32, and in f16 or bf16 where the processor has instructions for them.

#include <algorithm>

#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/program.h"
#include "reel/device/cpu/onednn/runtime.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"

namespace reel::cpu {
namespace {

using namespace onednn;

// oneDNN is fast only on contiguous batches of row-major or column-major matrices. Any other operand is requested in
// the nearer of those two layouts.
Desc describe_operand(TensorSpec& operand, const Shape& output) {
  const int64_t rows = operand.shape[-2], columns = operand.shape[-1];
  const bool by_columns = rows > 1 && columns > 1 && operand.strides[-2] == 1 && operand.strides[-1] != 1;
  const int64_t outer = by_columns ? -1 : -2, inner = by_columns ? -2 : -1;
  // A single matrix may also be a slice of a wider one.
  const bool is_slice = operand.size() == rows * columns && rows > 1 && columns > 1 && operand.strides[inner] == 1 &&
                        operand.strides[outer] >= operand.shape[inner];
  if (!is_slice) {
    Shape order;
    for (int64_t axis = 0; axis < operand.ndim(); ++axis) order.push_back(axis);
    if (by_columns) std::swap(order[-2], order[-1]);
    operand.lay_out(order);
  }

  // Leading axes that have size 1 in the output are left out.
  Dims dims{rows, columns};
  Dims strides{operand.strides[-2], operand.strides[-1]};
  int64_t stride = operand.shape[outer] * operand.strides[outer];
  for (int64_t axis = -3; axis >= -output.ndim(); --axis) {
    if (output[axis] == 1) continue;
    dims.insert(dims.begin(), axis >= -operand.ndim() ? operand.shape[axis] : 1);
    strides.insert(strides.begin(), stride);
    stride *= dims.front();
  }
  return {dims, type_of(operand.dtype), strides};
}

Kernel prepare_matmul(KernelRequest& request) {
  const Shape& shape = request.outputs[0].shape;
  const Desc a = describe_operand(request.inputs[0], shape);
  const Desc b = describe_operand(request.inputs[1], shape);
  const Desc product = describe_operand(request.outputs[0], shape);
  std::vector<Argument> arguments{{DNNL_ARG_SRC, input(0)}, {DNNL_ARG_WEIGHTS, input(1)}, {DNNL_ARG_DST, output(0)}};
  Desc bias;
  dnnl::primitive_attr attr = attributes();
  if (request.inputs.size() == 3) {
    TensorSpec& addend = request.inputs[2];
    addend.lay_out_row_major();
    if (addend.shape == shape) {
      attr = attributes_adding(product);
    } else {
      TensorSpec row = TensorSpec::row_major(request.op.name, {1, shape[-1]}, DType::f32);
      bias = describe_operand(row, shape);
    }
    arguments.push_back({addend.shape == shape ? addend_role : DNNL_ARG_BIAS, input(2)});
  }
  Program program;
  program.add(dnnl::matmul::primitive_desc(engine(), a, b, bias, product, attr), std::move(arguments));
  return std::move(program).finish();
}

// A thin product waits for memory, and gains nothing. The instructions take the terms in pairs.
Kernel prepare_if_native(KernelRequest& request) {
  const TensorSpec& c = request.outputs[0];
  const int64_t depth = request.inputs[0].shape[-1];
  const bool pays = std::min({c.shape[-2], c.shape[-1], depth}) >= 16 && depth % 2 == 0;
  return pays && multiplies_natively(c.dtype) ? guarded<prepare_matmul>(request) : Kernel{};
}

}  // namespace

extern constinit const KernelTable onednn_half_matmul_kernels = {
    {&prim::matmul, prepare_if_native, Takes::halves},
};

extern constinit const KernelTable onednn_matmul_kernels = {
    {&prim::matmul, guarded<prepare_matmul>, Takes::f32},
    {&fused::matmul_add, guarded<prepare_matmul>, Takes::f32},
};

}  // namespace reel::cpu
