#include "reel/device/cuda/backend.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "reel/core/fail.h"
#include "reel/core/write_guard.h"
#include "reel/device/cuda/jit/map_launch.h"
#include "reel/device/cuda/jit/nvrtc.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/cuda/runtime/capture.h"
#include "reel/device/cuda/runtime/replay.h"
#include "reel/device/cuda/runtime/timing.h"
#include "reel/device/cuda/runtime/transfers.h"
#include "reel/ops/internal/fused.h"

namespace reel::cuda {

extern const KernelTable adamw_kernels, copy_kernels, fused_loop_kernels, gather_kernels, norm_kernels, pooling_kernels,
    random_kernels, reduction_kernels, scan_kernels, softmax_kernels, sorting_kernels, cublas_matmul_kernels,
    rnn_kernels, attention_kernels, convolution_kernels, plain_matmul_kernels;

namespace cusolver {
extern const KernelTable elimination_kernels, orthogonal_kernels;
}  // namespace cusolver

namespace {

// The entries of an op are tried in this order. An elementwise op needs no entry, since it has a formula.
// clang-format off
constexpr const KernelTable* kernel_tables[] = {
    &adamw_kernels, &copy_kernels, &fused_loop_kernels, &gather_kernels, &norm_kernels, &pooling_kernels,
    &random_kernels, &reduction_kernels, &scan_kernels, &softmax_kernels, &sorting_kernels,
    // These run on NVIDIA's libraries.
    &cublas_matmul_kernels, &rnn_kernels, &attention_kernels, &convolution_kernels,
    &cusolver::elimination_kernels, &cusolver::orthogonal_kernels,
    // For the products that cuBLASLt does not take.
    &plain_matmul_kernels,
};
// clang-format on

class CudaBackend final : public Backend, public WriteGuard {
 public:
  explicit CudaBackend(Device device) : gpu_(Gpu::of(device)), transfers_(gpu_) {}

  CachingAllocator& allocator() override { return gpu_; }
  size_t capacity() const override { return gpu_.properties().memory; }

  Kernel prepare(KernelRequest& request) override {
    const Gpu::Scope scope(gpu_);
    for (const KernelTable* table : kernel_tables) {
      for (const KernelEntry& entry : *table) {
        if (entry.op != &request.op) continue;
        if (Kernel kernel = entry.prepare(gpu_, request); kernel.run) return in_scope(std::move(kernel));
      }
    }
    return in_scope(prepare_elementwise(gpu_, request));
  }

  Kernel prepare_source(KernelRequest& request, const std::string& source) override {
    const Gpu::Scope scope(gpu_);
    return in_scope(cuda::prepare_source(gpu_, request, source));
  }

  bool can_fuse(const Op& op, DType /*operand*/, DType /*result*/) const override { return cuda::can_fuse(op); }

  bool prefers(const Op& fused_op, DType dtype) const override {
    if (&fused_op == &fused::matmul_add || &fused_op == &fused::conv2d_add) return is_floating(dtype);
    return &fused_op == &fused::conv2d_backward_parameters || &fused_op == &fused::norm;
  }

  bool is_asynchronous() const override { return true; }
  bool overlaps_kernels() const override { return true; }

  Kernel prepare_copy(const TensorSpec& from, const TensorSpec& to) override {
    const Gpu::Scope scope(gpu_);
    return in_scope(copy_kernel(gpu_, from, to));
  }

  void synchronize() override {
    const Gpu::Scope scope(gpu_);
    gpu_.wait();
    gpu_.throw_fault();
  }

  void transfer(Device from, const void* source, Device to, void* destination, size_t bytes) override {
    const Gpu::Scope scope(gpu_);
    if (from == Device::cpu()) return transfers_.upload(source, destination, bytes);
    if (to == Device::cpu()) {
      transfers_.download(source, destination, bytes);
      return gpu_.throw_fault();
    }
    // Neither stream knows of the other. The peer's stream may still be using the destination, and will read it next,
    // so wait before and after the copy.
    const Gpu& peer = Gpu::of(to);
    {
      const Gpu::Scope peer_scope(peer);
      peer.wait();
    }
    REEL_DRIVER(cuMemcpyPeerAsync, address_of(destination), peer.context(), address_of(source), gpu_.context(), bytes,
                gpu_.stream());
    gpu_.wait();
  }

  // Loops ask this, and must end after a fault.
  bool holds(const void* flag) override { return read(flag) && !gpu_.has_fault(); }

  void replace(const void* old, const void* changed, void* destination, size_t bytes) override {
    const Gpu::Scope scope(gpu_);
    replace_unless_failed(gpu_, old, changed, destination, bytes);
  }

  void run_either(const void* flag, const Action& if_true, const Action& if_false) override {
    if (!capture_either(gpu_, flag, if_true, if_false)) (read(flag) ? if_true : if_false)();
  }

  void run_while(const void* flag, const Action& body) override {
    if (!capture_while(gpu_, flag, body)) Backend::run_while(flag, body);
  }

  void run_side_by_side(const Prerequisites& prerequisites, const std::function<void(size_t)>& action) override {
    if (!capture_side_by_side(prerequisites, action)) Backend::run_side_by_side(prerequisites, action);
  }

  const void* kind_of(const Kernel& kernel) const override { return MapLaunch::kind_of(kernel); }
  Kernel join(const std::vector<JoinedPart>& parts) override { return MapLaunch::join(parts); }

  std::function<Interval()> timed(const Action& action) override {
    const Gpu::Scope scope(gpu_);
    std::call_once(stopwatch_started_, [&] { stopwatch_ = std::make_unique<Stopwatch>(gpu_); });
    return stopwatch_->timed(action);
  }

  Kernel for_replay(Kernel graph, const std::vector<GraphBuffer>& buffers) override {
    return replayed_as_one_launch(gpu_, std::move(graph), buffers);
  }

 private:
  // This does not throw a pending fault. A graph must not throw halfway, since the other ranks expect its collectives.
  bool read(const void* flag) {
    const Gpu::Scope scope(gpu_);
    bool value = false;
    transfers_.download(flag, &value, sizeof value);
    return value;
  }

  Kernel in_scope(Kernel kernel) const {
    if (!kernel.run || kernel.run.target<MapLaunch>()) return kernel;  // A MapLaunch opens its own scope.
    kernel.run = [&gpu = gpu_, run = std::move(kernel.run)](const Buffers& buffers) {
      const Gpu::Scope scope(gpu);
      run(buffers);
    };
    return kernel;
  }

  Gpu& gpu_;
  Transfers transfers_;
  std::once_flag stopwatch_started_;
  std::unique_ptr<Stopwatch> stopwatch_;
};

struct Registry {
  std::mutex mutex;
  std::map<int, Backend*> started;  // By ordinal.
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

Backend& find_or_start(Device device) try {
  auto& [mutex, started] = registry();
  const std::scoped_lock lock(mutex);
  if (const auto found = started.find(device.ordinal()); found != started.end()) return *found->second;
  driver();
  nvrtc_version();  // Nearly every op needs NVRTC, so report its absence now.
  return *started.emplace(device.ordinal(), new CudaBackend(device)).first->second;
} catch (const Error& error) {
  fail("cannot use {}: {}", device, error.what());
}

}  // namespace

std::vector<Device> started_devices() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<Device> devices;
  devices.reserve(registry().started.size());
  for (const auto& [ordinal, backend] : registry().started) devices.push_back(Device::cuda(ordinal));
  return devices;
}

Backend& backend(Device device) {
  // Every allocation calls this function, so each thread caches its last result.
  constinit thread_local Backend* last = nullptr;
  constinit thread_local int last_ordinal = 0;
  if (!last || last_ordinal != device.ordinal()) {
    last = &find_or_start(device);
    last_ordinal = device.ordinal();
  }
  return *last;
}

}  // namespace reel::cuda
