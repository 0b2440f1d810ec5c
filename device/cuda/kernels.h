// How a file of GPU kernels says which ops it serves, and the kernels that other kernels are built from.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "reel/core/backend.h"
#include "reel/device/cuda/jit/arguments.h"
#include "reel/device/cuda/runtime/gpu.h"
#include "reel/device/layout.h"
#include "reel/ops/internal/fused.h"

namespace reel::cuda {

class Loop;

/// Prepares a kernel. If it returns a kernel with no `run`, it must leave the request unchanged.
using Prepare = Kernel (*)(Gpu& gpu, KernelRequest& request);

/// One way to run an op. If `prepare` returns a kernel with no `run`, the op's next entry is tried. After the last
/// entry, the engine runs the op's decomposition, also on the GPU.
struct KernelEntry {
  const Op* op;
  Prepare prepare;
};

/// Each file of kernels ends with a table, and backend.cc lists the tables.
using KernelTable = std::initializer_list<KernelEntry>;

/// Runs the formula of any elementwise op that has no entry. Returns no kernel if the op has no formula either.
Kernel prepare_elementwise(Gpu& gpu, KernelRequest& request);

/// Compiles a user's source code; see Backend::prepare_source.
Kernel prepare_source(Gpu& gpu, KernelRequest& request, const std::string& source);

/// Whether a fused loop can hold an op; see Backend::can_fuse.
bool can_fuse(const Op& op);

/// Returns source lines that compute each value of a fused loop, except its sums, from the loop's inputs. A value's
/// variable is named `prefix` followed by the value's number.
std::string instruction_lines(const Gpu& gpu, Loop& loop, const FusedLoop& fused, std::string_view prefix);

/// Copies between any two layouts and dtypes of one shape.
Kernel copy_kernel(Gpu& gpu, const TensorSpec& from, Place source, const TensorSpec& to, Place destination);

/// Copies the input at position `input` to the first output, starting `offset` elements into that output.
Kernel copy_kernel(Gpu& gpu, const TensorSpec& from, const TensorSpec& to, size_t input = 0, int64_t offset = 0);

/// Runs WriteGuard::replace.
void replace_unless_failed(Gpu& gpu, const void* old, const void* changed, void* destination, size_t bytes);

/// Loads the kernel of replace_unless_failed, so that a capture does not have to.
void prepare_to_replace(Gpu& gpu);

/// A stable sort of dense rows of `length` elements, of which the first `count` are wanted.
struct RowSort {
  DType dtype;
  int64_t row_count, length, count;
  bool descending = false;
};

/// Writes the positions of each row's sorted elements. It uses the scratch memory after the first `scratch_bytes`.
Kernel argsort_kernel(Gpu& gpu, const RowSort& sort, Place rows, Place positions, size_t scratch_bytes = 0);

/// Fills the dense first output with zeros.
Kernel zeros_kernel(Gpu& gpu, const TensorSpec& output);

/// Runs the kernels in order, on the same buffers and the same scratch memory.
Kernel one_after_another(std::vector<Kernel> kernels);

/// Records Backend::run_either as a node of the CUDA graph that is being captured. Returns false outside a capture.
bool capture_either(Gpu& gpu, const void* flag, const Backend::Action& if_true, const Backend::Action& if_false);

/// Records Backend::run_while as a node of the CUDA graph that is being captured. Returns false outside a capture.
bool capture_while(Gpu& gpu, const void* flag, const Backend::Action& body);

}  // namespace reel::cuda
