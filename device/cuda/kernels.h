// The functions that prepare a GPU's kernels. backend.cc says which op each one serves. One that gives a kernel with no
// `run` has left the request as it was.
#pragma once

#include <vector>

#include "reel/core/backend.h"
#include "reel/device/cuda/jit/arguments.h"
#include "reel/device/cuda/runtime/gpu.h"
#include "reel/device/layout.h"

namespace reel::cuda {

/// `to` starts `offset` elements into the output. The source is the given input.
Kernel copy_kernel(Gpu& gpu, const TensorSpec& from, const TensorSpec& to, size_t input = 0, int64_t offset = 0);
Kernel copy_kernel(Gpu& gpu, const TensorSpec& from, Place source, const TensorSpec& to, Place destination);

/// Fills the dense first output with zeros.
Kernel zeros_kernel(Gpu& gpu, const TensorSpec& output);

/// Runs the kernels in order, on the same buffers and the same scratch memory.
Kernel one_after_another(std::vector<Kernel> kernels);

// Generated, in kernels/.
Kernel prepare_astype(Gpu& gpu, KernelRequest& request);
Kernel prepare_contiguous(Gpu& gpu, KernelRequest& request);
Kernel prepare_concat(Gpu& gpu, KernelRequest& request);
Kernel prepare_slice_backward(Gpu& gpu, KernelRequest& request);
Kernel prepare_elementwise(Gpu& gpu, KernelRequest& request);
Kernel prepare_fused_loop(Gpu& gpu, KernelRequest& request);
Kernel prepare_adamw_update(Gpu& gpu, KernelRequest& request);
Kernel prepare_reduction(Gpu& gpu, KernelRequest& request);
Kernel prepare_softmax(Gpu& gpu, KernelRequest& request);
Kernel prepare_softmax_backward(Gpu& gpu, KernelRequest& request);
Kernel prepare_cross_entropy(Gpu& gpu, KernelRequest& request);
Kernel prepare_gather(Gpu& gpu, KernelRequest& request);
Kernel prepare_scatter(Gpu& gpu, KernelRequest& request);
Kernel prepare_scatter_add(Gpu& gpu, KernelRequest& request);
Kernel prepare_scatter_max(Gpu& gpu, KernelRequest& request);
Kernel prepare_scan(Gpu& gpu, KernelRequest& request);
Kernel prepare_argsort(Gpu& gpu, KernelRequest& request);
Kernel prepare_searchsorted(Gpu& gpu, KernelRequest& request);
Kernel prepare_random_uniform(Gpu& gpu, KernelRequest& request);
Kernel prepare_pool(Gpu& gpu, KernelRequest& request);
Kernel prepare_norm(Gpu& gpu, KernelRequest& request);  ///< Forwards or backwards.
Kernel prepare_batch_norm_inference(Gpu& gpu, KernelRequest& request);
Kernel prepare_plain_matmul(Gpu& gpu, KernelRequest& request);
Kernel prepare_source(Gpu& gpu, KernelRequest& request, const std::string& source);

// On NVIDIA's libraries, in cublas/, cudnn/ and cusolver/.
Kernel prepare_linalg(Gpu& gpu, KernelRequest& request);  ///< For every op of ops/linalg/.
Kernel prepare_matmul(Gpu& gpu, KernelRequest& request);
Kernel prepare_rnn(Gpu& gpu, KernelRequest& request);
Kernel prepare_convolution(Gpu& gpu, KernelRequest& request);
Kernel prepare_attention(Gpu& gpu, KernelRequest& request);

/// What prepare_fused_loop can run; see Backend::can_fuse.
bool can_fuse(const Op& op);

/// Backend::run_either and run_while as nodes of the CUDA graph that is being captured. False if there is none.
bool capture_either(Gpu& gpu, const void* flag, const Backend::Action& if_true, const Backend::Action& if_false);
bool capture_while(Gpu& gpu, const void* flag, const Backend::Action& body);

}  // namespace reel::cuda
