// Calls into cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <string>

#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda::cublas {

/// Opens cuBLASLt on first use. Throws if the library is missing.
const Library& library();

/// Such as "13.1.0".
std::string version();

void check(cublasStatus_t status, const char* function);

/// The GPU's handle, which all threads share.
cublasLtHandle_t handle(const Gpu& gpu);

}  // namespace reel::cuda::cublas

/// These call a function of cuBLASLt. REEL_TRY_CUBLAS returns its status, and REEL_CUBLAS throws if the status is an
/// error.
#define REEL_TRY_CUBLAS(name, ...) REEL_FUNCTION_IN(::reel::cuda::cublas::library(), name)(__VA_ARGS__)
#define REEL_CUBLAS(name, ...) ::reel::cuda::cublas::check(REEL_TRY_CUBLAS(name, __VA_ARGS__), #name)
