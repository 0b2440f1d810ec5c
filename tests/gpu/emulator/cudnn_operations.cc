// libcudnn: runs a graph's operations one by one, in the order given. So a query that sees no key gives NaN.

#include <algorithm>
#include <random>

#include "tests/gpu/emulator/cudnn_state.h"

namespace emulator::cudnn {
namespace {

using Name = Descriptor::Name;

Index four(const std::vector<int64_t>& numbers) {
  if (numbers.size() != 4) misuse("a tensor of cuDNN does not have four axes");
  return {numbers[0], numbers[1], numbers[2], numbers[3]};
}

double apply(int64_t mode, double x, double b, double t) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_CMP_GE: return x >= b;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: misuse("this pointwise mode is not emulated");
  }
}

// One run of a graph.
class Run {
 public:
  Run(const Descriptor& graph, const std::map<int64_t, const void*>& addresses, Arithmetic how)
      : operations_(graph.get(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR).parts), how_(how) {
    for (const Descriptor& operation : operations_) {
      for (const auto& [name, attribute] : operation.attributes) {
        if (attribute.parts.empty() || attribute.parts[0].type != CUDNN_BACKEND_TENSOR_DESCRIPTOR) continue;
        if (!attribute.parts[0].flag(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) locate(attribute.parts[0], addresses);
      }
    }
    if (stored_.size() + tensors_.size() != addresses.size()) misuse("a variant pack names a tensor of no graph");
  }

  void run() {
    for (const Descriptor& operation : operations_) {
      operation_ = &operation;
      Tensor& result = compute();
      if (!stored_.contains(result.id)) continue;
      for_each(result.shape, [&](const Index& at) { stored_.at(result.id).set(result.position(at), result[at]); });
    }
  }

 private:
  void locate(const Descriptor& descriptor, const std::map<int64_t, const void*>& addresses) {
    Tensor tensor(descriptor);
    if (!addresses.contains(tensor.id)) misuse("a variant pack lacks a tensor");
    const void* address = addresses.at(tensor.id);
    if (descriptor.flag(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
      tensor.values = {*static_cast<const float*>(address)};
      tensors_.emplace(tensor.id, tensor);
    } else {
      const int64_t alignment = descriptor.numbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT).at(0);
      stored_.emplace(tensor.id, Elements(address, tensor.format(), tensor.span(), alignment));
    }
  }

  Tensor& read(Name port) {
    Tensor tensor(operation_->part(port));
    if (tensors_.contains(tensor.id)) return tensors_.at(tensor.id);
    if (!stored_.contains(tensor.id)) misuse("a virtual tensor is read before it is written");
    const Elements& elements = stored_.at(tensor.id);
    for (size_t i = 0, span = tensor.span(); i < span; ++i) tensor.values.push_back(elements.get(i));
    return tensors_.emplace(tensor.id, std::move(tensor)).first->second;
  }

  Tensor& write(Name port, double start = 0) {
    Tensor tensor(operation_->part(port));
    if (tensors_.contains(tensor.id)) misuse("a tensor is written twice, or after it is read");
    tensor.values.assign(tensor.span(), start);
    return tensors_.emplace(tensor.id, std::move(tensor)).first->second;
  }

  Tensor& compute() {
#define CONVOLUTION(kind, x, weight, y, unknown)                                                                  \
  convolution(CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_CONV_DESC,                                                \
              {CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##x, CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##weight, \
               CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_##y},                                                    \
              unknown, CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_ALPHA,                                           \
              CUDNN_ATTR_OPERATION_CONVOLUTION_##kind##_BETA)
    switch (operation_->type) {
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR: return CONVOLUTION(FORWARD, X, W, Y, 2);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR: return CONVOLUTION(BWD_DATA, DX, W, DY, 0);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR: return CONVOLUTION(BWD_FILTER, X, DW, DY, 1);
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return matmul();
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return pointwise();
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduction();
      case CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR: return bernoulli();
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return reshape();
      default: misuse("this operation is not emulated");
    }
#undef CONVOLUTION
  }

  Tensor& convolution(Name settings, std::array<Name, 3> ports, size_t unknown, Name alpha, Name beta) {
    std::array<Tensor*, 3> tensors{};
    for (size_t i = 0; i < 3; ++i) tensors[i] = i == unknown ? &write(ports[i]) : &read(ports[i]);
    const bool wide = tensors[0]->type == CUDNN_DATA_DOUBLE;
    const cudnnBackendAttributeType_t type = wide ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
    const int64_t one = wide ? std::bit_cast<int64_t>(1.0) : std::bit_cast<int32_t>(1.0F);
    if (operation_->word(alpha, type) != one || operation_->word(beta, type) != 0) misuse("scaling is not emulated");
    convolve(operation_->part(settings), *tensors[0], *tensors[1], *tensors[2], *tensors[unknown], how_);
    return *tensors[unknown];
  }

  // Only attention has products, and its kernels load 16 bytes at a time.
  Tensor& matmul() {
    Tensor &a = read(CUDNN_ATTR_OPERATION_MATMUL_ADESC), &b = read(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
    Tensor& c = write(CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    if (a.shape != Index{c.shape[0], c.shape[1], c.shape[2], b.shape[2]} ||
        b.shape != Index{c.shape[0], c.shape[1], a.shape[3], c.shape[3]}) {
      misuse("the shapes of a product do not fit together");
    }
    for (const Tensor* tensor : {&a, &b, &c}) {
      const auto aligned =
          std::ranges::count_if(tensor->strides, [](int64_t step) { return step > 0 && step % 8 == 0; });
      if (stored_.contains(tensor->id) && (aligned != 3 || std::min(tensor->strides[2], tensor->strides[3]) != 1)) {
        misuse("attention's rows are not packed and aligned");
      }
    }
    for_each(c.shape, [&](const Index& at) {
      const double *row = &a[{at[0], at[1], at[2], 0}], *column = &b[{at[0], at[1], 0, at[3]}];
      double sum = 0;
      for (int64_t k = 0; k < a.shape[3]; ++k) sum += row[k * a.strides[3]] * column[k * b.strides[2]];
      c[at] = sum;
    });
    return c;
  }

  Tensor& pointwise() {
    const Descriptor& settings = operation_->part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const int64_t mode = settings.word(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE);
    Tensor &x = read(CUDNN_ATTR_OPERATION_POINTWISE_XDESC), &y = write(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    const auto optional = [&](Name port) -> Tensor& { return operation_->attributes.contains(port) ? read(port) : x; };
    Tensor &b = optional(CUDNN_ATTR_OPERATION_POINTWISE_BDESC), &t = optional(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
    if (mode == CUDNN_POINTWISE_GEN_INDEX) {
      const int64_t axis = settings.numbers(CUDNN_ATTR_POINTWISE_AXIS).at(0);
      for_each(y.shape, [&](const Index& at) { y[at] = static_cast<double>(at.at(axis)); });
    } else {
      for_each(y.shape, [&](const Index& at) { y[at] = apply(mode, x[at], b[at], t[at]); });
    }
    return y;
  }

  Tensor& reduction() {
    const bool sums =
        operation_->part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
            .word(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE) == CUDNN_REDUCE_TENSOR_ADD;
    Tensor& x = read(CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
    Tensor& y = write(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, sums ? 0 : -INFINITY);
    for_each(x.shape, [&](const Index& at) { y[at] = sums ? y[at] + x[at] : std::max(y[at], x[at]); });
    return y;
  }

  // As in the real library, these are not the numbers of Reel's own generator.
  Tensor& bernoulli() {
    const Descriptor& settings = operation_->part(CUDNN_ATTR_OPERATION_RNG_DESC);
    const int64_t probability = settings.word(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, CUDNN_TYPE_DOUBLE);
    const auto bits_of = [&](Name port) { return std::bit_cast<uint64_t>(read(port).values.at(0)); };
    std::mt19937_64 generator(bits_of(CUDNN_ATTR_OPERATION_RNG_SEED) + bits_of(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC));
    std::bernoulli_distribution distribution(std::bit_cast<double>(probability));
    Tensor& y = write(CUDNN_ATTR_OPERATION_RNG_YDESC);
    for_each(y.shape, [&](const Index& at) { y[at] = distribution(generator); });
    return y;
  }

  Tensor& reshape() {
    Tensor &x = read(CUDNN_ATTR_OPERATION_RESHAPE_XDESC), &y = write(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    if (x.span() != y.span()) misuse("a reshape changes the size");
    y.values = x.values;
    return y;
  }

  std::vector<Descriptor> operations_;
  Arithmetic how_;
  const Descriptor* operation_ = nullptr;
  std::map<int64_t, Elements> stored_;
  std::map<int64_t, Tensor> tensors_;  // Those whose values are known so far.
};

}  // namespace

Tensor::Tensor(const Descriptor& descriptor)
    : id(descriptor.numbers(CUDNN_ATTR_TENSOR_UNIQUE_ID).at(0)),
      type(static_cast<cudnnDataType_t>(descriptor.word(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE))),
      shape(four(descriptor.numbers(CUDNN_ATTR_TENSOR_DIMENSIONS))),
      strides(four(descriptor.numbers(CUDNN_ATTR_TENSOR_STRIDES))) {
  if (std::ranges::min(shape) < 1 || std::ranges::min(strides) < 0) misuse("a tensor of cuDNN is empty or reversed");
}

Format Tensor::format() const {
  switch (type) {
    case CUDNN_DATA_HALF: return Format::f16;
    case CUDNN_DATA_BFLOAT16: return Format::bf16;
    case CUDNN_DATA_FLOAT: return Format::f32;
    case CUDNN_DATA_INT64:  // Only its bits are used.
    case CUDNN_DATA_DOUBLE: return Format::f64;
    default: misuse("a stored tensor of this type is not emulated");
  }
}

// A CUDA graph does the work many times, each on a copy that has read nothing yet.
std::function<void()> work_of(const Descriptor& graph, const std::map<int64_t, const void*>& addresses,
                              Arithmetic how) {
  return [fresh = Run(graph, addresses, how)] { Run(fresh).run(); };
}

}  // namespace emulator::cudnn
