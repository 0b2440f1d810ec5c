#include "reel/device/cpu/backend.h"

#include <algorithm>

#include "reel/core/fail.h"
#include "reel/device/cpu/host_allocator.h"
#include "reel/device/cpu/kernels.h"
#include "reel/device/cpu/onednn/lifetime.h"
#include "reel/device/cpu/onednn/runtime.h"
#include "reel/device/cpu/simd/instruction_sets.h"
#include "reel/device/cpu/threads.h"
#include "reel/ops/internal/fused.h"
#include "reel/ops/internal/primitives.h"
#include "reel/ops/linalg/attributes.h"

namespace reel::cpu {
namespace {

using Prepare = Kernel (*)(KernelRequest&);

struct KernelEntry {
  const Op* op;
  // The first two are for f32. What none of the three takes is left to the op's decomposition.
  Prepare first_choice = nullptr;
  Prepare onednn = nullptr;
  Prepare general = nullptr;
  bool only_moves = false;  // It takes f16 and bf16 as they are.
};

// An elementwise op needs no entry: prepare_elementwise looks for its formula.
constexpr KernelEntry kernel_table[] = {
    {.op = &prim::astype, .general = prepare_astype, .only_moves = true},
    {.op = &prim::contiguous, .general = prepare_contiguous, .only_moves = true},
    {.op = &prim::concat, .general = prepare_concat, .only_moves = true},
    {.op = &prim::slice_backward, .general = prepare_slice_backward, .only_moves = true},
    {.op = &prim::gather, .general = prepare_gather, .only_moves = true},
    {.op = &prim::scatter_add, .general = prepare_scatter_add},
    {.op = &prim::scatter, .general = prepare_scatter, .only_moves = true},
    {.op = &prim::scatter_max, .general = prepare_scatter_max},
    {.op = &prim::cumsum, .general = prepare_scan},
    {.op = &prim::recurrence, .general = prepare_scan},
    {.op = &prim::argsort, .general = prepare_argsort},
    {.op = &prim::searchsorted, .general = prepare_searchsorted},
    {.op = &prim::sum, .general = prepare_reduction},
    {.op = &prim::prod, .general = prepare_reduction},
    {.op = &prim::max, .general = prepare_reduction},
    {.op = &prim::min, .general = prepare_reduction},
    {.op = &prim::argmax, .general = prepare_arg_reduction},
    {.op = &prim::argmin, .general = prepare_arg_reduction},
    {.op = &prim::softmax, .general = prepare_softmax},
    {.op = &prim::softmax_backward, .general = prepare_softmax},
    {.op = &prim::log_softmax, .general = prepare_softmax},
    {.op = &prim::log_softmax_backward, .general = prepare_softmax},
    {.op = &prim::cross_entropy, .general = prepare_cross_entropy},
    {.op = &prim::cross_entropy_backward, .general = prepare_cross_entropy},
    {.op = &prim::random_uniform, .general = prepare_random_uniform},
    {.op = &prim::adamw_update, .general = prepare_adamw_update},
    {.op = &prim::matmul,
     .first_choice = prepare_simd_matmul,
     .onednn = prepare_matmul,
     .general = prepare_eigen_matmul},
    {.op = &prim::conv2d, .first_choice = prepare_simd_convolution, .onednn = prepare_convolution},
    {.op = &prim::conv2d_backward_input, .first_choice = prepare_simd_convolution, .onednn = prepare_convolution},
    {.op = &prim::conv2d_backward_weight, .first_choice = prepare_simd_convolution, .onednn = prepare_convolution},
    {.op = &prim::max_pool2d, .onednn = prepare_max_pool, .general = prepare_simd_max_pool},
    {.op = &prim::max_pool2d_backward, .general = prepare_simd_max_pool},
    {.op = &prim::avg_pool2d, .onednn = prepare_avg_pool},
    {.op = &prim::avg_pool2d_backward, .onednn = prepare_avg_pool},
    {.op = &prim::batch_norm, .first_choice = prepare_batch_norm},
    {.op = &prim::batch_norm_backward, .first_choice = prepare_batch_norm},
    {.op = &prim::batch_norm_inference, .first_choice = prepare_batch_norm},
    {.op = &prim::layer_norm, .first_choice = prepare_layer_norm},
    {.op = &prim::layer_norm_backward, .first_choice = prepare_layer_norm},
    {.op = &prim::attention, .first_choice = prepare_attention},
    {.op = &prim::attention_backward, .first_choice = prepare_attention},
    {.op = &prim::rnn, .first_choice = prepare_simd_rnn, .onednn = prepare_rnn},
    {.op = &prim::rnn_backward, .first_choice = prepare_simd_rnn, .onednn = prepare_rnn},
    {.op = &fused::loop, .general = prepare_fused_loop},
    {.op = &fused::matmul_add, .first_choice = prepare_simd_matmul, .onednn = prepare_matmul},
    {.op = &fused::conv2d_add, .first_choice = prepare_simd_convolution, .onednn = prepare_convolution},
};

KernelEntry find_entry(const Op& op) {
  const auto* found = std::ranges::find(kernel_table, &op, &KernelEntry::op);
  if (found != std::end(kernel_table)) return *found;
  if (prim::is_linalg(op)) return {.op = &op, .general = prepare_linalg};
  return {.op = &op, .general = op.elementwise ? prepare_elementwise : nullptr};
}

// The only bools that these ops take are the masks of attention and rnn.
bool is_f32(const TensorSpec& spec) {
  return (spec.dtype == DType::f32 || spec.dtype == DType::boolean) && spec.size() > 0;
}

class CpuBackend final : public Backend {
 public:
  CachingAllocator& allocator() override { return allocator_; }
  size_t capacity() const override { return HostAllocator::capacity(); }

  Kernel prepare(KernelRequest& request) override {
    const KernelEntry entry = find_entry(request.op);
    if (entry.general == prepare_reduction || entry.general == prepare_arg_reduction) {
      if (Kernel kernel = prepare_repeated_reduction(*this, request); kernel.run) return kernel;
    }
    if (!entry.only_moves) {
      for (Specs* specs : {&request.inputs, &request.outputs}) {
        for (TensorSpec& spec : *specs) convert_to(spec, compute_dtype(spec.dtype));
      }
    }
    if (std::ranges::all_of(request.inputs, is_f32)) {
      if (Kernel kernel = entry.first_choice ? entry.first_choice(request) : Kernel{}; kernel.run) return kernel;
      if (entry.onednn && onednn::is_alive()) return onednn::prepare(entry.onednn, request);
    }
    return entry.general ? entry.general(request) : Kernel{};
  }

  bool can_fuse(const Op& op, DType operand, DType result) const override { return cpu::can_fuse(op, operand, result); }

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
