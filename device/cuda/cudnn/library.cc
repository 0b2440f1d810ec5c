#include "reel/device/cuda/cudnn/library.h"

#include <array>
#include <map>
#include <mutex>

#include "reel/core/fail.h"

namespace reel::cuda::cudnn {
namespace {

// A plan outlives the thread whose handle made it, so no handle is ever destroyed. A thread that ends leaves its
// handles to later threads.
class ThreadHandles {
 public:
  ThreadHandles() = default;
  ThreadHandles(const ThreadHandles&) = delete;
  ThreadHandles& operator=(const ThreadHandles&) = delete;
  ~ThreadHandles() {
    const std::scoped_lock lock(spare().mutex);
    spare().handles.merge(own_);
  }

  cudnnHandle_t of(const Gpu& gpu) {
    if (const auto found = own_.find(&gpu); found != own_.end()) return found->second;
    const std::scoped_lock lock(spare().mutex);
    if (auto left = spare().handles.extract(&gpu)) return own_.insert(std::move(left))->second;
    cudnnHandle_t created = nullptr;
    REEL_CUDNN(cudnnCreate, &created);
    return own_.emplace(&gpu, created)->second;
  }

 private:
  using Handles = std::multimap<const Gpu*, cudnnHandle_t>;

  struct Spare {
    std::mutex mutex;
    Handles handles;
  };

  static Spare& spare() {
    static auto* const instance = new Spare;
    return *instance;
  }

  Handles own_;
};

}  // namespace

const Library& library() {
  static const auto* const instance = new Library("libcudnn.so.9", "cuDNN 9", "nvidia-cudnn-cu13");
  return *instance;
}

size_t version_number() { return REEL_TRY_CUDNN(cudnnGetVersion); }

std::string version() {
  const size_t number = version_number();
  return message("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

void check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason{};
  REEL_TRY_CUDNN(cudnnGetLastErrorString, reason.data(), reason.size() - 1);
  const std::string text =
      message("cuDNN failed in {}: {} ({})", function, REEL_TRY_CUDNN(cudnnGetErrorString, status), reason.data());
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw OutOfMemory(text);
  const int category = CUDNN_STATUS_CATEGORY(status);
  const bool is_refusal = category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM;
  if (is_refusal && status != CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE) throw Refusal(text);
  throw Error(text);
}

cudnnHandle_t handle(const Gpu& gpu) {
  thread_local ThreadHandles handles;
  cudnnHandle_t own = handles.of(gpu);
  REEL_CUDNN(cudnnSetStream, own, gpu.stream());
  return own;
}

}  // namespace reel::cuda::cudnn
