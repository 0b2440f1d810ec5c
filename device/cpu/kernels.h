// How a file of CPU kernels says which ops it serves, and the kernels that other kernels are built from.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "reel/core/backend.h"
#include "reel/device/layout.h"

namespace reel {
struct RnnSteps;
}  // namespace reel

namespace reel::cpu {

template <class T>
struct Product;

/// Which requests a kernel accepts.
enum class Takes : uint8_t {
  widened,    ///< Any request, after its f16 and bf16 have been replaced by f32.
  floats,     ///< Like `widened`, but only if the result is floating-point, and no input is empty.
  f32,        ///< Like `floats`, but not f64.
  halves,     ///< Only a result of f16 or bf16, with the dtypes as they are, and only if no input is empty.
  unchanged,  ///< Any request, with its dtypes as they are.
};

/// One way to run an op. If `prepare` returns a kernel with no `run`, the op's next entry is tried. After the last
/// entry, the engine runs the op's decomposition.
struct KernelEntry {
  const Op* op;
  Kernel (*prepare)(KernelRequest& request);
  Takes takes = Takes::widened;
};

/// Each file of kernels ends with a table, and backend.cc lists the tables.
using KernelTable = std::initializer_list<KernelEntry>;

/// Runs the formula of any elementwise op that has no entry. Returns no kernel if the op has no formula either.
Kernel prepare_elementwise(KernelRequest& request);

/// Runs an elementwise op on f16 or bf16 as a fused loop, which converts a tile at a time.
Kernel prepare_as_fused_loop(KernelRequest& request);

/// Whether a fused loop can hold an op; see Backend::can_fuse.
bool can_fuse(const Op& op, DType operand, DType result);

/// Copies between any two layouts and dtypes of one shape.
Kernel copy_kernel(const TensorSpec& from, const TensorSpec& to);

/// Fills the dense first output with zeros.
Kernel zeros_kernel(const TensorSpec& output);

/// Reel's own matrix product, on all threads. Its inputs are (a, b, addend), and its output is c. `product` gives
/// their sizes and strides, but not their addresses.
template <class T>
Kernel product_kernel(const Product<T>& product);

/// Reel's own f32 convolution, or its input's gradient for a stride of 1. It requests no layouts: the images must be
/// channels-last, the bias contiguous, and the weight's last two axes adjacent in memory.
Kernel direct_convolution(const KernelRequest& request);

/// Requests the layouts that direct_convolution needs for its images and its bias.
void lay_out_convolution(KernelRequest& request);

/// Reel's own max pooling, or its gradient.
Kernel prepare_simd_max_pool(KernelRequest& request);

/// The kernel for RnnSteps::cell, on `count` sequences starting at `first`.
Kernel rnn_cells(const RnnSteps& rnn, int64_t first, int64_t count);

/// Adds one array to another, as kernels do with the partial sums of their threads.
template <class T>
void add_to(T* __restrict totals, const T* __restrict terms, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) totals[i] += terms[i];
}

}  // namespace reel::cpu
