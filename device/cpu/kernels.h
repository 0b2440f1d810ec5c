// The functions that prepare the CPU's kernels. backend.cc says which op each one serves.
// Except in those that only move elements, f16 and bf16 have been replaced by f32 before they are called.
#pragma once

#include "reel/core/backend.h"
#include "reel/device/layout.h"

namespace reel::cpu {

Kernel copy_kernel(const TensorSpec& from, const TensorSpec& to);

/// Fills the dense first output with zeros.
Kernel zeros_kernel(const TensorSpec& output);

// These only move elements.
Kernel prepare_astype(KernelRequest& request);
Kernel prepare_contiguous(KernelRequest& request);
Kernel prepare_concat(KernelRequest& request);
Kernel prepare_slice_backward(KernelRequest& request);
Kernel prepare_gather(KernelRequest& request);
Kernel prepare_scatter(KernelRequest& request);

/// For any reduction, in any dtype. It gives nothing unless the input is large and has broadcast axes.
Kernel prepare_repeated_reduction(Backend& backend, const KernelRequest& request);

Kernel prepare_elementwise(KernelRequest& request);
Kernel prepare_fused_loop(KernelRequest& request);
Kernel prepare_adamw_update(KernelRequest& request);
Kernel prepare_reduction(KernelRequest& request);
Kernel prepare_arg_reduction(KernelRequest& request);
Kernel prepare_scatter_add(KernelRequest& request);
Kernel prepare_scatter_max(KernelRequest& request);
Kernel prepare_scan(KernelRequest& request);
Kernel prepare_argsort(KernelRequest& request);
Kernel prepare_searchsorted(KernelRequest& request);
Kernel prepare_softmax(KernelRequest& request);
Kernel prepare_cross_entropy(KernelRequest& request);
Kernel prepare_random_uniform(KernelRequest& request);
Kernel prepare_eigen_matmul(KernelRequest& request);
Kernel prepare_simd_max_pool(KernelRequest& request);
Kernel prepare_linalg(KernelRequest& request);  ///< For every op of ops/linalg/.

// These take f32 inputs that are not empty. The first five give nothing where oneDNN is the better choice.
Kernel prepare_simd_matmul(KernelRequest& request);
Kernel prepare_simd_rnn(KernelRequest& request);
Kernel prepare_simd_convolution(KernelRequest& request);
Kernel prepare_winograd(KernelRequest& request);
Kernel prepare_depthwise_gradient(KernelRequest& request);
Kernel prepare_attention(KernelRequest& request);
Kernel prepare_batch_norm(KernelRequest& request);
Kernel prepare_layer_norm(KernelRequest& request);

// These run on oneDNN, and take f32 inputs that are not empty.
Kernel prepare_matmul(KernelRequest& request);
Kernel prepare_convolution(KernelRequest& request);
Kernel prepare_max_pool(KernelRequest& request);
Kernel prepare_avg_pool(KernelRequest& request);
Kernel prepare_rnn(KernelRequest& request);

/// What prepare_fused_loop can run; see Backend::can_fuse.
bool can_fuse(const Op& op, DType operand, DType result);

}  // namespace reel::cpu
