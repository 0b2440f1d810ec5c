#include "reel/device/cuda/jit/function.h"

#include <map>
#include <mutex>

#include "reel/core/fail.h"
#include "reel/core/log.h"
#include "reel/device/cuda/jit/disk_cache.h"
#include "reel/device/cuda/jit/nvrtc.h"

namespace reel::cuda {
namespace {

CUmodule load_module(const Gpu& gpu, const std::string& name, const std::string& source) {
  const int architecture = gpu.properties().architecture;
  const std::string key = compilation_key(source, architecture);
  static const auto& cache = *new DiskCache;
  CUmodule module = nullptr;
  if (const auto image = cache.find(key);
      image && REEL_TRY_DRIVER(cuModuleLoadData, &module, image->data()) == CUDA_SUCCESS) {
    return module;
  }
  const std::string image = compile(source, architecture);
  if (logging::debug_enabled()) logging::debug(message("compiled the kernel {} with NVRTC", name));
  cache.store(key, image);
  REEL_DRIVER(cuModuleLoadData, &module, image.data());
  return module;
}

// A kernel has a lock of its own, so that compiling it holds up only the threads that need it.
struct Loaded {
  std::mutex mutex;
  CUfunction handle = nullptr;
};

Loaded& entry_for(const Gpu& gpu, const std::string& source) {
  static auto* const mutex = new std::mutex;
  static auto* const entries = new std::map<std::pair<const Gpu*, std::string>, Loaded>;
  const std::scoped_lock lock(*mutex);
  return (*entries)[{&gpu, source}];
}

}  // namespace

Function::Function(Gpu& gpu, const std::string& name, const std::string& source) : gpu_(&gpu) {
  Loaded& loaded = entry_for(gpu, source);
  const std::scoped_lock lock(loaded.mutex);
  if (!loaded.handle) REEL_DRIVER(cuModuleGetFunction, &loaded.handle, load_module(gpu, name, source), name.c_str());
  handle_ = loaded.handle;
}

void Function::launch(Grid grid, const uint64_t* words) const {
  void* argument = const_cast<uint64_t*>(words);
  REEL_DRIVER(cuLaunchKernel, handle_, grid.blocks, grid.layers, 1, grid.threads, 1, 1, 0, gpu_->stream(), &argument,
              nullptr);
}

Function KernelText::compile(Gpu& gpu, const std::string& parameter, const std::string& start) const {
  return {gpu, name,
          message("{}extern \"C\" __global__ void __launch_bounds__({}) {}({}) {{\n{}{}}}\n", preamble, block_size,
                  name, parameter, start, body)};
}

}  // namespace reel::cuda
