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
    half_scatter_kernels, small_matrix_kernels, linalg_kernels, norm_kernels, random_kernels, reduction_kernels,
    scan_kernels, softmax_kernels, sorting_kernels, stored_matmul_kernels, simd_matmul_kernels, winograd_kernels,
    depthwise_kernels, direct_convolution_kernels, rnn_kernels, onednn_half_matmul_kernels,
    onednn_half_convolution_kernels, onednn_matmul_kernels, onednn_convolution_kernels, onednn_pooling_kernels,
    onednn_rnn_kernels, any_matmul_kernels, patch_convolution_kernels, integer_matmul_kernels, max_pool_kernels,
    pooled_norm_kernels, planar_convolution_kernels;

namespace {

// The entries of an op are tried in this order. An elementwise op needs no entry, since it has a formula.
// clang-format off
constexpr const KernelTable* kernel_tables[] = {
    // For f16 and bf16 as they are.
    &onednn_half_matmul_kernels, &onednn_half_convolution_kernels, &stored_matmul_kernels, &half_scatter_kernels,
    // For large batches of small matrices.
    &small_matrix_kernels,
    &adamw_kernels, &attention_kernels, &copy_kernels, &fused_loop_kernels, &gather_kernels, &linalg_kernels,
    &norm_kernels, &random_kernels, &reduction_kernels, &scan_kernels, &softmax_kernels, &sorting_kernels,
    &pooled_norm_kernels,
    // Reel's own kernels, which decline where oneDNN is the better choice.
    &simd_matmul_kernels, &planar_convolution_kernels, &winograd_kernels, &depthwise_kernels,
    &direct_convolution_kernels, &rnn_kernels,
    &onednn_matmul_kernels, &onednn_convolution_kernels, &onednn_pooling_kernels, &onednn_rnn_kernels,
    // For the dtypes and the cases that oneDNN does not take.
    &any_matmul_kernels, &patch_convolution_kernels, &integer_matmul_kernels, &max_pool_kernels,
};
// clang-format on

bool is_taken(Takes takes, const KernelRequest& request) {
  if (takes == Takes::widened || takes == Takes::unchanged) return true;
  const DType dtype = request.outputs[0].dtype;
  if (takes == Takes::halves ? !is_half(dtype) : !is_floating(dtype)) return false;
  if (takes == Takes::f32 && dtype == DType::f64) return false;
  return std::ranges::none_of(request.inputs, [](const TensorSpec& spec) { return spec.size() == 0; });
}

// An entry that declines leaves the request as it was.
Kernel try_entry(const KernelEntry& entry, KernelRequest& request) {
  if (!is_taken(entry.takes, request)) return {};
  KernelRequest own = request;
  for (Specs* specs : {&own.inputs, &own.outputs}) {
    if (entry.takes == Takes::unchanged || entry.takes == Takes::halves) break;
    for (TensorSpec& spec : *specs) convert_to(spec, compute_dtype(spec.dtype));
  }
  Kernel kernel = entry.prepare(own);
  if (kernel.run) std::tie(request.inputs, request.outputs) = std::pair(std::move(own.inputs), std::move(own.outputs));
  return kernel;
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
    if (&fused_op == &fused::matmul_add) return dtype == DType::f32 || dtype == DType::f64;
    return (&fused_op == &fused::conv2d_add || &fused_op == &fused::pooled_norm) && dtype == DType::f32;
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
