// A descriptor, which is the only kind of object in cuDNN's graph API. Set its attributes, finalise it, and then read
// attributes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "reel/device/cuda/cudnn/library.h"

namespace reel::cuda::cudnn {

/// Copies refer to the same descriptor. A descriptor keeps alive the descriptors that its attributes name.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(Name name, std::span<const T> values) {
    return set(name, type_of<T>(), values.size(), static_cast<const void*>(values.data()));
  }
  template <class T>
  Descriptor& set(Name name, const T& value) {
    return set(name, std::span(&value, 1));
  }
  Descriptor& set(Name name, std::span<const Descriptor> parts);

  Descriptor& finalize();

  int64_t number(Name name) const;
  std::vector<cudnnBackendNumericalNote_t> notes() const;
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type, int64_t at_most) const;

  cudnnBackendDescriptor_t get() const { return state_->raw; }

 private:
  struct State {
    ~State();

    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<State>> kept;
  };

  template <class T>
  static cudnnBackendAttributeType_t type_of();

  Descriptor& set(Name name, cudnnBackendAttributeType_t type, size_t count, const void* values);

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

#define REEL_ATTRIBUTE_TYPE(T, type)                            \
  template <>                                                   \
  inline cudnnBackendAttributeType_t Descriptor::type_of<T>() { \
    return type;                                                \
  }
REEL_ATTRIBUTE_TYPE(bool, CUDNN_TYPE_BOOLEAN)
REEL_ATTRIBUTE_TYPE(char, CUDNN_TYPE_CHAR)
REEL_ATTRIBUTE_TYPE(int64_t, CUDNN_TYPE_INT64)
REEL_ATTRIBUTE_TYPE(float, CUDNN_TYPE_FLOAT)
REEL_ATTRIBUTE_TYPE(double, CUDNN_TYPE_DOUBLE)
REEL_ATTRIBUTE_TYPE(const void*, CUDNN_TYPE_VOID_PTR)
REEL_ATTRIBUTE_TYPE(cudnnHandle_t, CUDNN_TYPE_HANDLE)
REEL_ATTRIBUTE_TYPE(cudnnDataType_t, CUDNN_TYPE_DATA_TYPE)
REEL_ATTRIBUTE_TYPE(cudnnBackendHeurMode_t, CUDNN_TYPE_HEUR_MODE)
REEL_ATTRIBUTE_TYPE(cudnnConvolutionMode_t, CUDNN_TYPE_CONVOLUTION_MODE)
REEL_ATTRIBUTE_TYPE(cudnnPointwiseMode_t, CUDNN_TYPE_POINTWISE_MODE)
REEL_ATTRIBUTE_TYPE(cudnnReduceTensorOp_t, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE)
REEL_ATTRIBUTE_TYPE(cudnnRngDistribution_t, CUDNN_TYPE_RNG_DISTRIBUTION)
#undef REEL_ATTRIBUTE_TYPE

}  // namespace reel::cuda::cudnn
