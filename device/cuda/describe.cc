// Describes this machine's GPUs and CUDA libraries. Nothing here starts a GPU.

#include "reel/core/fail.h"
#include "reel/device/cuda/backend.h"
#include "reel/device/cuda/cublas/library.h"
#include "reel/device/cuda/cudnn/library.h"
#include "reel/device/cuda/cusolver/library.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/device/cuda/host/library_folders.h"
#include "reel/device/cuda/jit/nvrtc.h"
#include "reel/device/cuda/nccl/interface.h"
#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda {

int count_gpus() noexcept try { return gpu_count(); } catch (const std::exception&) {
  return 0;
}

std::vector<std::string> describe() {
  std::vector<std::string> lines;
  const auto add = [&](std::string_view subject, const auto& text) {
    try {
      lines.push_back(message("{}: {}", subject, text()));
    } catch (const Error& error) {
      lines.push_back(message("{}: {}", subject, error.what()));
    }
  };
  add("cuda", [] { return message("{} GPUs, and a driver for CUDA {}", gpu_count(), driver_version()); });
  for (int ordinal = 0; ordinal < count_gpus(); ++ordinal) {
    add(format_as(Device::cuda(ordinal)), [&] {
      const GpuProperties gpu(ordinal);
      return message("{}, sm_{}, {} multiprocessors, {} MiB", gpu.name, gpu.architecture, gpu.multiprocessors,
                     gpu.memory >> 20);
    });
  }
  const auto add_library = [&](std::string_view name, const Library& (*library)(), std::string (*version)()) {
    add(name, [&] { return message("{}from {}", version ? version() + ", " : "", library().path()); });
  };
  if (count_gpus() > 0) add_library("driver", driver, nullptr);
  add_library("NVRTC", nvrtc_library, nvrtc_version);
  add_library("cuBLASLt", cublas::library, cublas::version);
  add_library("cuBLAS", cusolver::blas_library, nullptr);
  add_library("cuDNN", cudnn::library, cudnn::version);
  add_library("cuSOLVER", cusolver::library, cusolver::version);
  add_library("NCCL", nccl_library, nccl_version);
  add("searched for NVIDIA's libraries", [] {
    std::string places = "the dynamic linker's path";
    for (const std::filesystem::path& folder : library_folders()) places += ", " + folder.string();
    return places;
  });
  if (const int64_t steps = fallback_count(Fallback::uncapturable_step); steps + unexpected_fallbacks() > 0) {
    lines.push_back(
        message("fallbacks: {} steps that no CUDA graph can hold, {} failed captures, {} products that cuBLASLt "
                "rejected, {} ops that cuDNN refused",
                steps, fallback_count(Fallback::failed_capture), fallback_count(Fallback::rejected_product),
                fallback_count(Fallback::refused_by_cudnn)));
  }
  return lines;
}

}  // namespace reel::cuda
