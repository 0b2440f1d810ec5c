// DLPack, by which tensors pass between libraries with no copy. The structs are those of <dlpack/dlpack.h>.
#pragma once

#include "reel/core/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)

namespace reel::io {

/// Lends the tensor's memory, marked read-only, until the receiver calls the deleter. It waits for a GPU's kernels.
/// A tensor with a negative stride, which PyTorch cannot take, is copied, and marked so.
DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

/// The same in the struct from before DLPack 1.0. That has no marks, and the receiver still must not write.
DLManagedTensor* to_legacy_dlpack(const Tensor& tensor);

/// A tensor over another library's memory, on the CPU or a CUDA GPU, by the rules of `wrap`. The work that fills it
/// must have finished. Reel calls the deleter once: after the last use, or before it throws.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace reel::io

#pragma GCC visibility pop
