#include "reel/device/cpu/backend.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "reel/core/allocator.h"
#include "reel/core/fail.h"
#include "reel/device/cpu/jit/assemble.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/runtime.h"
#include "reel/device/cpu/simd/targets.h"
#include "reel/device/cpu/threads.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/pooled_norm.h"

namespace reel::cpu {

extern const KernelTable adamw_kernels, attention_kernels, copy_kernels, fused_loop_kernels, gather_kernels,
    linalg_kernels, norm_kernels, random_kernels, reduction_kernels, scan_kernels, softmax_kernels, sorting_kernels,
    simd_matmul_kernels, winograd_kernels, depthwise_kernels, direct_convolution_kernels, rnn_kernels,
    onednn_matmul_kernels, onednn_convolution_kernels, onednn_pooling_kernels, onednn_rnn_kernels, eigen_matmul_kernels,
    max_pool_kernels, pooled_norm_kernels;

namespace {

// The entries of an op are tried in this order. An elementwise op needs no entry, since it has a formula.
// clang-format off
constexpr const KernelTable* kernel_tables[] = {
    &adamw_kernels, &attention_kernels, &copy_kernels, &fused_loop_kernels, &gather_kernels, &linalg_kernels,
    &norm_kernels, &random_kernels, &reduction_kernels, &scan_kernels, &softmax_kernels, &sorting_kernels,
    &pooled_norm_kernels,
    // Reel's own f32 kernels, which decline where oneDNN is the better choice.
    &simd_matmul_kernels, &winograd_kernels, &depthwise_kernels, &direct_convolution_kernels, &rnn_kernels,
    &onednn_matmul_kernels, &onednn_convolution_kernels, &onednn_pooling_kernels, &onednn_rnn_kernels,
    // For the dtypes and the cases that oneDNN does not take.
    &eigen_matmul_kernels, &max_pool_kernels,
};
// clang-format on

// The only bools that f32 kernels meet are the masks of attention and rnn.
bool is_f32(const TensorSpec& spec) {
  return (spec.dtype == DType::f32 || spec.dtype == DType::boolean) && spec.size() > 0;
}

Kernel try_entry(const KernelEntry& entry, KernelRequest& request) {
  if (entry.takes == Takes::unchanged) return entry.prepare(request);
  for (Specs* specs : {&request.inputs, &request.outputs}) {
    for (TensorSpec& spec : *specs) convert_to(spec, compute_dtype(spec.dtype));
  }
  if (entry.takes == Takes::f32 && !std::ranges::all_of(request.inputs, is_f32)) return {};
  return entry.prepare(request);
}

// The machine's memory and swap, in bytes.
size_t machine_memory() {
  static const size_t bytes = [] {
    struct sysinfo machine{};
    return sysinfo(&machine) == 0 ? (machine.totalram + machine.totalswap) * machine.mem_unit : SIZE_MAX;
  }();
  return bytes;
}

class HostAllocator final : public CachingAllocator {
 public:
  // Without a limit, the system would promise more memory than it has, and then kill the process for using it.
  HostAllocator() : CachingAllocator(Device::cpu(), machine_memory()) {}

 private:
  void* system_allocate(size_t bytes) noexcept override {
    constexpr size_t huge_page = size_t{2} << 20;
    const bool huge = bytes >= huge_page;
    void* data = nullptr;
    if (posix_memalign(&data, huge ? huge_page : 64, bytes) != 0) return nullptr;
    if (huge)
      madvise(data, bytes, MADV_HUGEPAGE);  // If the system follows this advice, page faults and TLB misses drop.
    return data;
  }

  void system_free(void* data, size_t /*bytes*/) noexcept override { std::free(data); }
};

class CpuBackend final : public Backend {
 public:
  CachingAllocator& allocator() override { return allocator_; }
  size_t capacity() const override { return machine_memory(); }

  Kernel prepare(KernelRequest& request) override {
    for (const KernelTable* table : kernel_tables) {
      for (const KernelEntry& entry : *table) {
        if (entry.op != &request.op) continue;
        if (Kernel kernel = try_entry(entry, request); kernel.run) return kernel;
      }
    }
    return request.op.elementwise ? prepare_elementwise(request) : Kernel{};
  }

  bool can_fuse(const Op& op, DType operand, DType result) const override { return cpu::can_fuse(op, operand, result); }

  // f16 and bf16 are computed in f32, so converting the addend would cost more than the addition saves.
  // conv2d_backward_parameters is left out because oneDNN computes a bias gradient more slowly than a separate sum
  // does.
  bool prefers(const Op& fused_op, DType dtype) const override {
    return (&fused_op == &fused::matmul_add || &fused_op == &fused::conv2d_add || &fused_op == &fused::pooled_norm) &&
           dtype == DType::f32;
  }

  size_t vector_bytes() const override { return jit::vector_bytes(); }
  Kernel assemble(const code::Program& program) override { return jit::assemble(program); }

  Kernel prepare_copy(const TensorSpec& from, const TensorSpec& to) override { return copy_kernel(from, to); }

 private:
  HostAllocator allocator_;
};

}  // namespace

std::vector<std::string> describe() {
  return {message("cpu: {} threads, {}", thread_count(), instruction_sets()), "oneDNN: " + onednn::version()};
}

Backend& backend() {
  static auto* const instance = new CpuBackend;
  return *instance;
}

}  // namespace reel::cpu
