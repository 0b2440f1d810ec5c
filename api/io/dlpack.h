// Shares tensors with other libraries through DLPack, without copying. The structs are those of <dlpack/dlpack.h>.
#pragma once

#include "reel/core/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)

namespace reel::io {

/// Exports the tensor's memory, marked read-only. The memory stays valid until the receiver calls the deleter. On a
/// GPU, this first waits for Reel's kernels. PyTorch cannot take a negative stride, so such a tensor is copied, and the
/// struct is marked as a copy.
DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

/// Like `to_dlpack`, but returns the struct from before DLPack 1.0. That struct has no read-only flag, but the receiver
/// still must not write to the memory.
DLManagedTensor* to_legacy_dlpack(const Tensor& tensor);

/// Makes a tensor over another library's memory, on the CPU or a CUDA GPU, by the rules of `wrap`. The other library
/// must have finished writing the memory. Reel calls the deleter exactly once: after the last use, or before throwing.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace reel::io

#pragma GCC visibility pop
