// Describes this machine's GPUs and CUDA libraries. Nothing here starts a GPU.

#include "reel/core/fail.h"
#include "reel/device/cuda/backend.h"
#include "reel/device/cuda/cublas/library.h"
#include "reel/device/cuda/cudnn/library.h"
#include "reel/device/cuda/cusolver/library.h"
#include "reel/device/cuda/jit/nvrtc.h"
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
  add("NVRTC", nvrtc_version);
  add("cuBLASLt", cublas::version);
  add("cuDNN", cudnn::version);
  add("cuSOLVER", cusolver::version);
  return lines;
}

}  // namespace reel::cuda
