#include "reel/device/cuda/cublas/library.h"

#include <map>
#include <mutex>

#include "reel/core/fail.h"

namespace reel::cuda::cublas {

const Library& library() {
  static const auto* const instance = new Library("libcublasLt.so.13", "cuBLAS of CUDA 13", "nvidia-cublas==13.*");
  return *instance;
}

std::string version() {
  const size_t number = REEL_TRY_CUBLAS(cublasLtGetVersion);
  return message("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

void check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string text =
      message("cuBLASLt failed in {}: {}", function, REEL_TRY_CUBLAS(cublasLtGetStatusString, status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(text);
  throw Error(text);
}

cublasLtHandle_t handle(const Gpu& gpu) {
  static auto* const mutex = new std::mutex;
  static auto* const handles = new std::map<const Gpu*, cublasLtHandle_t>;
  const std::scoped_lock lock(*mutex);
  if (const auto found = handles->find(&gpu); found != handles->end()) return found->second;
  cublasLtHandle_t created = nullptr;
  REEL_CUBLAS(cublasLtCreate, &created);
  return (*handles)[&gpu] = created;
}

}  // namespace reel::cuda::cublas
