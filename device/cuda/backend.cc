#include "reel/device/cuda/backend.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "reel/core/fail.h"
#include "reel/device/cuda/jit/map_launch.h"
#include "reel/device/cuda/jit/nvrtc.h"
#include "reel/device/cuda/kernels.h"
#include "reel/device/cuda/runtime/capture.h"
#include "reel/device/cuda/runtime/replay.h"
#include "reel/device/cuda/runtime/stopwatch.h"
#include "reel/device/cuda/runtime/transfers.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cuda {
namespace {

struct KernelEntry {
  const Op* op;
  Kernel (*prepare)(Gpu&, KernelRequest&);
};

// An op's entries are tried in order. If none gives a kernel, its decomposition runs, on the GPU too.
// An elementwise op needs no entry: prepare_elementwise calls its formula.
constexpr KernelEntry kernel_table[] = {
    {&prim::astype, prepare_astype},
    {&prim::contiguous, prepare_contiguous},
    {&prim::concat, prepare_concat},
    {&prim::slice_backward, prepare_slice_backward},
    {&prim::gather, prepare_gather},
    {&prim::scatter_add, prepare_scatter_add},
    {&prim::scatter, prepare_scatter},
    {&prim::scatter_max, prepare_scatter_max},
    {&prim::cumsum, prepare_scan},
    {&prim::recurrence, prepare_scan},
    {&prim::argsort, prepare_argsort},
    {&prim::searchsorted, prepare_searchsorted},
    {&prim::sum, prepare_reduction},
    {&prim::prod, prepare_reduction},
    {&prim::max, prepare_reduction},
    {&prim::min, prepare_reduction},
    {&prim::argmax, prepare_reduction},
    {&prim::argmin, prepare_reduction},
    {&prim::softmax, prepare_softmax},
    {&prim::log_softmax, prepare_softmax},
    {&prim::softmax_backward, prepare_softmax_backward},
    {&prim::log_softmax_backward, prepare_softmax_backward},
    {&prim::cross_entropy, prepare_cross_entropy},
    {&prim::cross_entropy_backward, prepare_cross_entropy},
    {&prim::random_uniform, prepare_random_uniform},
    {&prim::adamw_update, prepare_adamw_update},
    {&prim::matmul, prepare_matmul},
    {&prim::matmul, prepare_plain_matmul},
    {&fused::matmul_add, prepare_matmul},
    {&prim::conv2d, prepare_convolution},
    {&prim::conv2d_backward_input, prepare_convolution},
    {&prim::conv2d_backward_weight, prepare_convolution},
    {&fused::conv2d_add, prepare_convolution},
    {&fused::conv2d_backward_parameters, prepare_convolution},
    {&prim::attention, prepare_attention},
    {&prim::attention_backward, prepare_attention},
    {&prim::rnn, prepare_rnn},
    {&prim::rnn_backward, prepare_rnn},
    {&prim::max_pool2d, prepare_pool},
    {&prim::max_pool2d_backward, prepare_pool},
    {&prim::avg_pool2d, prepare_pool},
    {&prim::avg_pool2d_backward, prepare_pool},
    {&prim::batch_norm, prepare_norm},
    {&prim::layer_norm, prepare_norm},
    {&prim::batch_norm_backward, prepare_norm},
    {&prim::layer_norm_backward, prepare_norm},
    {&prim::batch_norm_inference, prepare_batch_norm_inference},
    {&fused::loop, prepare_fused_loop},
    {&fused::norm, prepare_norm},
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(Device device) : gpu_(Gpu::of(device)), transfers_(gpu_) {}

  CachingAllocator& allocator() override { return gpu_; }
  size_t capacity() const override { return gpu_.properties().memory; }

  Kernel prepare(KernelRequest& request) override {
    const Gpu::Scope scope(gpu_);
    if (prim::is_linalg(request.op)) return in_scope(prepare_linalg(gpu_, request));
    for (const KernelEntry& entry : kernel_table) {
      if (entry.op != &request.op) continue;
      if (Kernel kernel = entry.prepare(gpu_, request); kernel.run) return in_scope(std::move(kernel));
    }
    return in_scope(prepare_elementwise(gpu_, request));
  }

  Kernel prepare_source(KernelRequest& request, const std::string& source) override {
    const Gpu::Scope scope(gpu_);
    return in_scope(cuda::prepare_source(gpu_, request, source));
  }

  bool can_fuse(const Op& op, DType /*operand*/, DType /*result*/) const override { return cuda::can_fuse(op); }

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
    // Neither stream knows of the other: the destination may still be in use on its own, and is needed there next.
    const Gpu& peer = Gpu::of(to);
    {
      const Gpu::Scope peer_scope(peer);
      peer.wait();
    }
    REEL_DRIVER(cuMemcpyPeerAsync, address_of(destination), peer.context(), address_of(source), gpu_.context(), bytes,
                gpu_.stream());
    gpu_.wait();
  }

  // A fault stays noted: a graph that is half run must not throw, since it may have written some of its Variables.
  bool holds(const void* flag) override {
    const Gpu::Scope scope(gpu_);
    bool value = false;
    transfers_.download(flag, &value, sizeof value);
    return value;
  }

  void run_either(const void* flag, const Action& if_true, const Action& if_false) override {
    if (!capture_either(gpu_, flag, if_true, if_false)) Backend::run_either(flag, if_true, if_false);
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
  Kernel in_scope(Kernel kernel) const {
    if (!kernel.run || kernel.run.target<MapLaunch>()) return kernel;  // That opens a scope itself.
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
  nvrtc_version();  // Nearly every op needs it, so its absence is found now.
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
  // Each allocation comes through here, so a thread remembers its last answer.
  constinit thread_local Backend* last = nullptr;
  constinit thread_local int last_ordinal = 0;
  if (!last || last_ordinal != device.ordinal()) {
    last = &find_or_start(device);
    last_ordinal = device.ordinal();
  }
  return *last;
}

}  // namespace reel::cuda
