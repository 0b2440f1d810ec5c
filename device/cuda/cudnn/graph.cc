#include "reel/device/cuda/cudnn/graph.h"

#include <array>

#include "reel/core/fail.h"
#include "reel/device/cuda/dtypes.h"
#include "reel/device/cuda/runtime/workspace.h"

namespace reel::cuda::cudnn {
namespace {

cudnnDataType_t data_type(DType dtype) {
  if (const auto type = library_types(dtype).cudnn) return *type;
  throw Refusal(message("cuDNN takes no tensors of {}", dtype));
}

std::span<const int64_t> numbers(const Shape& shape) { return {shape.data(), shape.size()}; }

// The three convolutions take the same attributes, under names of their own. They are in the order of Unknown.
struct ConvolutionNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name settings, x, weight, y, alpha, beta;
};

constexpr ConvolutionNames convolution_names[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

}  // namespace

int64_t span_of(const TensorSpec& spec) {
  int64_t span = 1;
  for (int64_t axis = 0; axis < spec.ndim(); ++axis) span += (spec.shape[axis] - 1) * spec.strides[axis];
  return span;
}

TensorSpec swapped(TensorSpec spec) {
  std::swap(spec.shape[-2], spec.shape[-1]);
  std::swap(spec.strides[-2], spec.strides[-1]);
  return spec;
}

Value Graph::tensor(const TensorSpec& spec, std::optional<Descriptor::Name> flag) {
  Value value{Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR), spec, ++tensor_count_};
  if (flag) value.descriptor.set(*flag, true);
  value.descriptor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, value.id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, data_type(spec.dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, numbers(spec.shape))
      .set(CUDNN_ATTR_TENSOR_STRIDES, numbers(spec.strides))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, int64_t{vector_alignment})
      .finalize();
  signature_ += message("{}{}{} ", spec, spec.strides, flag ? static_cast<int>(*flag) : 0);
  return value;
}

Value Graph::operand(Place place, const TensorSpec& spec) {
  if (operands_.empty()) dtype_ = spec.dtype;
  Value value = tensor(spec);
  operands_.push_back({value.id, place, span_of(spec) * itemsize(spec.dtype)});
  return value;
}

Value Graph::number(float value) {
  Value number = tensor({{1, 1, 1, 1}, {1, 1, 1, 1}, DType::f32}, CUDNN_ATTR_TENSOR_IS_BY_VALUE);
  operands_.push_back({.id = number.id, .number = value});
  signature_ += message("{} ", value);
  return number;
}

Value Graph::inner(const TensorSpec& spec) { return tensor(spec, CUDNN_ATTR_TENSOR_IS_VIRTUAL); }

void Graph::add(Descriptor operation, const std::vector<Port>& ports) {
  for (const auto& [name, value] : ports) {
    operation.set(name, value.descriptor);
    signature_ += message("{}={} ", static_cast<int>(name), value.id);
  }
  operations_.push_back(operation.finalize());
}

// cuDNN finds the number of groups from the shapes.
void Graph::convolution(const Window& window, Unknown unknown, const Value& x, const Value& weight, const Value& y) {
  Descriptor settings(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, data_type(compute_dtype(x.spec.dtype)))
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2});
  for (const auto& [name, size] : {std::pair{CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.padding},
                                   {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.padding},
                                   {CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilation},
                                   {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.stride}}) {
    settings.set(name, numbers({size.height, size.width}));
    signature_ += message("{}x{} ", size.height, size.width);
  }
  const ConvolutionNames& names = convolution_names[static_cast<size_t>(unknown)];
  Descriptor operation(names.type);
  operation.set(names.settings, settings.finalize());
  if (x.spec.dtype == DType::f64) {
    operation.set(names.alpha, 1.0).set(names.beta, 0.0);
  } else {
    operation.set(names.alpha, 1.0F).set(names.beta, 0.0F);
  }
  add(operation, {{names.x, x}, {names.weight, weight}, {names.y, y}});
}

Value Graph::matmul(const Value& a, const Value& b, const Value& y) {
  Descriptor settings(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT).finalize();
  add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR).set(CUDNN_ATTR_OPERATION_MATMUL_DESC, settings),
      {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, a},
       {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b},
       {CUDNN_ATTR_OPERATION_MATMUL_CDESC, y}});
  return y;
}

Value Graph::map(Descriptor settings, const std::vector<Value>& inputs, const Value& y) {
  constexpr std::array names{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  const bool compares = y.spec.dtype == DType::boolean;
  settings.set(CUDNN_ATTR_POINTWISE_MATH_PREC, compares ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT).finalize();
  std::vector<Port> ports{{CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y}};
  for (size_t i = 0; i < inputs.size(); ++i) ports.emplace_back(names.at(i), inputs[i]);
  add(Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings),
      ports);
  return y;
}

Value Graph::pointwise(cudnnPointwiseMode_t mode, const std::vector<Value>& inputs, const Value& y) {
  signature_ += message("{} ", static_cast<int>(mode));
  return map(Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR).set(CUDNN_ATTR_POINTWISE_MODE, mode), inputs, y);
}

Value Graph::positions(const Value& x, int64_t axis) {
  signature_ += message("axis {} ", axis);
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_POINTWISE_GEN_INDEX).set(CUDNN_ATTR_POINTWISE_AXIS, axis);
  return map(settings, {x}, inner({x.spec.shape, x.spec.strides, DType::i32}));
}

Value Graph::reduce(cudnnReduceTensorOp_t mode, const Value& x, const Value& y) {
  signature_ += message("{} ", static_cast<int>(mode));
  Descriptor settings(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT).set(CUDNN_ATTR_REDUCTION_OPERATOR, mode).finalize();
  add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR).set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings),
      {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x}, {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y}});
  return y;
}

Value Graph::bernoulli(double probability, const Value& seed, const Value& offset, const Value& y) {
  signature_ += message("{} ", probability);
  Descriptor settings(CUDNN_BACKEND_RNG_DESCRIPTOR);
  settings.set(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_RNG_DISTRIBUTION_BERNOULLI)
      .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, probability)
      .finalize();
  add(Descriptor(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR).set(CUDNN_ATTR_OPERATION_RNG_DESC, settings),
      {{CUDNN_ATTR_OPERATION_RNG_SEED, seed},
       {CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, offset},
       {CUDNN_ATTR_OPERATION_RNG_YDESC, y}});
  return y;
}

// To cuDNN, a reshape is the same memory with other strides.
Value Graph::transposed(const Value& x, DType dtype) {
  Value y = inner(swapped({x.spec.shape, x.spec.strides, dtype}));
  add(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR),
      {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x}, {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y}});
  return y;
}

Descriptor Graph::finish(cudnnHandle_t handle) const {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (handle) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle);
  return graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, std::span(operations_)).finalize();
}

}  // namespace reel::cuda::cudnn
