// Calls into cuDNN.
#pragma once

#include <cudnn_graph.h>

#include <string>

#include "reel/core/error.h"
#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda::cudnn {

/// Opens cuDNN on first use. Throws if the library is missing.
const Library& library();

/// The version as a number, such as 91900, and as text, such as "9.19.0".
size_t version_number();
std::string version();

/// Thrown when cuDNN does not support what it was given, so that another kernel has to do the work.
class Refusal : public Error {
 public:
  using Error::Error;
};

void check(cudnnStatus_t status, const char* function);

/// The calling thread's handle for a GPU, set to the stream that the thread's work goes to now.
cudnnHandle_t handle(const Gpu& gpu);

}  // namespace reel::cuda::cudnn

/// These call a function of cuDNN. REEL_TRY_CUDNN returns its status, and REEL_CUDNN throws if the status is an error.
#define REEL_TRY_CUDNN(name, ...) REEL_FUNCTION_IN(::reel::cuda::cudnn::library(), name)(__VA_ARGS__)
#define REEL_CUDNN(name, ...) ::reel::cuda::cudnn::check(REEL_TRY_CUDNN(name, __VA_ARGS__), #name)
