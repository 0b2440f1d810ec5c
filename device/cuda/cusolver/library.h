// Calls into cuSOLVER, and into cuBLAS for the routines that cuBLASLt lacks.
#pragma once

#include <cusolverDn.h>

#include <mutex>
#include <string>
#include <tuple>

#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda::cusolver {

/// These open cuSOLVER and cuBLAS on first use. They throw if the library is missing.
const Library& library();
const Library& blas_library();

/// Such as "12.0.4".
std::string version();

void check(cusolverStatus_t status, const char* function);
void check(cublasStatus_t status, const char* function);

/// The size of the workspace that cuBLAS is given, so that it allocates nothing while a graph is captured.
inline constexpr size_t blas_workspace_bytes = 4 << 20;

/// Exclusive use of a GPU's cuSOLVER and cuBLAS handles. The first lease creates the handles.
class Lease {
 public:
  explicit Lease(const Gpu& gpu);

  /// Each handle is set to the stream that this thread's work goes to. `solver` aborts a capture, so the graph then
  /// runs kernel by kernel.
  cusolverDnHandle_t solver() const;
  cublasHandle_t blas(void* workspace) const;

  /// The default settings.
  cusolverDnParams_t parameters() const;
  gesvdjInfo_t jacobi_parameters() const;

 private:
  struct Handles;

  const Gpu& gpu_;
  Handles& handles_;
  std::scoped_lock<std::mutex> lock_;
};

/// Returns whichever of the two functions takes elements of type `T`.
template <class T>
auto for_type(auto for_float, auto for_double) {
  return std::get<std::is_same_v<T, double>>(std::tuple{for_float, for_double});
}

}  // namespace reel::cuda::cusolver

/// Calls a function of cuSOLVER, or of cuBLAS, and throws if it fails.
#define REEL_CUSOLVER(name, ...) \
  ::reel::cuda::cusolver::check(REEL_FUNCTION_IN(::reel::cuda::cusolver::library(), name)(__VA_ARGS__), #name)
#define REEL_BLAS(name, ...) \
  ::reel::cuda::cusolver::check(REEL_FUNCTION_IN(::reel::cuda::cusolver::blas_library(), name)(__VA_ARGS__), #name)

/// These call a routine that is named for its type: REEL_TYPED_CUSOLVER(float, potrf, ...) calls cusolverDnSpotrf.
#define REEL_TYPED_CUSOLVER(T, name, ...) REEL_TYPED_CALL(library(), cusolverDn, T, name, __VA_ARGS__)
#define REEL_TYPED_BLAS(T, name, ...) REEL_TYPED_CALL(blas_library(), cublas, T, name, __VA_ARGS__)
#define REEL_TYPED_CALL(from, prefix, T, name, ...)                                                                \
  ::reel::cuda::cusolver::check(::reel::cuda::cusolver::for_type<T>(                                               \
                                    REEL_FUNCTION_IN(::reel::cuda::cusolver::from, prefix##S##name),               \
                                    REEL_FUNCTION_IN(::reel::cuda::cusolver::from, prefix##D##name))(__VA_ARGS__), \
                                #name)
