// Calls into the CUDA driver.
#pragma once

#include <cuda.h>

#include <string>

#include "reel/device/cuda/runtime/library.h"

namespace reel::cuda {

/// Throws, saying what is missing, unless there is a driver that is new enough and has a GPU.
const Library& driver();

/// The newest CUDA that the driver runs, such as "13.0".
std::string driver_version();

int gpu_count();

[[noreturn]] void throw_driver_error(CUresult result, const char* function);

inline void check(CUresult result, const char* function) {
  if (result != CUDA_SUCCESS) [[unlikely]] {
    throw_driver_error(result, function);
  }
}

/// The driver takes addresses on a device as integers.
inline CUdeviceptr address_of(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }
inline void* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace reel::cuda

/// These call a function of the driver. REEL_TRY_DRIVER returns its result, and REEL_DRIVER throws if the result is an
/// error.
#define REEL_TRY_DRIVER(name, ...) REEL_FUNCTION_IN(::reel::cuda::driver(), name)(__VA_ARGS__)
#define REEL_DRIVER(name, ...) ::reel::cuda::check(REEL_TRY_DRIVER(name, __VA_ARGS__), #name)
