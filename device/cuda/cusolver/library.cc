#include "reel/device/cuda/cusolver/library.h"

#include <map>

#include "reel/core/fail.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/device/cuda/runtime/capture.h"

namespace reel::cuda::cusolver {

const Library& library() {
  static const auto* const instance = new Library("libcusolver.so.12", "cuSOLVER of CUDA 13", "nvidia-cusolver==12.*");
  return *instance;
}

const Library& blas_library() {
  static const auto* const instance = new Library("libcublas.so.13", "cuBLAS of CUDA 13", "nvidia-cublas==13.*");
  return *instance;
}

std::string version() {
  const auto property = [](libraryPropertyType which) {
    int value = 0;
    REEL_CUSOLVER(cusolverGetProperty, which, &value);
    return value;
  };
  return message("{}.{}.{}", property(MAJOR_VERSION), property(MINOR_VERSION), property(PATCH_LEVEL));
}

void check(cusolverStatus_t status, const char* function) {
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) throw OutOfMemory(message("cuSOLVER ran out of memory in {}", function));
  fail("cuSOLVER failed in {}, with status {}", function, static_cast<int>(status));
}

void check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message("cuBLAS ran out of memory in {}", function));
  fail("cuBLAS failed in {}, with status {}", function, static_cast<int>(status));
}

// Never destroyed.
struct Lease::Handles {
  static Handles& of(const Gpu& gpu) {
    static auto* const guard = new std::mutex;
    static auto* const all = new std::map<const Gpu*, Handles>;
    const std::scoped_lock lock(*guard);
    return (*all)[&gpu];
  }

  std::mutex mutex;
  cusolverDnHandle_t solver = nullptr;
  cublasHandle_t blas = nullptr;
  cusolverDnParams_t parameters = nullptr;
  gesvdjInfo_t jacobi_parameters = nullptr;
};

Lease::Lease(const Gpu& gpu) : gpu_(gpu), handles_(Handles::of(gpu)), lock_(handles_.mutex) {
  if (!handles_.solver) REEL_CUSOLVER(cusolverDnCreate, &handles_.solver);
  if (!handles_.blas) REEL_BLAS(cublasCreate, &handles_.blas);
  if (!handles_.parameters) REEL_CUSOLVER(cusolverDnCreateParams, &handles_.parameters);
  if (!handles_.jacobi_parameters) REEL_CUSOLVER(cusolverDnCreateGesvdjInfo, &handles_.jacobi_parameters);
}

// Some of cuSOLVER's routines wait for the GPU or work on the host, and NVIDIA does not promise that the others can be
// captured.
cusolverDnHandle_t Lease::solver() const {
  if (capturing_stream()) throw Uncapturable("it calls cuSOLVER to decompose a matrix");
  REEL_CUSOLVER(cusolverDnSetStream, handles_.solver, gpu_.stream());
  return handles_.solver;
}

// Setting the stream forgets the workspace.
cublasHandle_t Lease::blas(void* workspace) const {
  REEL_BLAS(cublasSetStream, handles_.blas, gpu_.stream());
  REEL_BLAS(cublasSetWorkspace, handles_.blas, workspace, blas_workspace_bytes);
  return handles_.blas;
}

cusolverDnParams_t Lease::parameters() const { return handles_.parameters; }

gesvdjInfo_t Lease::jacobi_parameters() const { return handles_.jacobi_parameters; }

}  // namespace reel::cuda::cusolver
