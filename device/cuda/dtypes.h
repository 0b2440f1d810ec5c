// What NVIDIA's libraries call each dtype. A new dtype needs a row here, and a type of its name in source/elements.cuh.
#pragma once

#include <cudnn_graph.h>
#include <library_types.h>

#include <optional>

#include "reel/core/dtype.h"
#include "reel/device/cuda/nccl/interface.h"

namespace reel::cuda {

/// A field is empty if Reel never gives the dtype to that library.
struct LibraryTypes {
  std::optional<cudaDataType_t> cublas = {};
  std::optional<cudnnDataType_t> cudnn = {};
  std::optional<ncclDataType_t> nccl = {};  ///< For sums. The other collectives move bytes.
};

constexpr LibraryTypes library_types(DType dtype) {
  switch (dtype) {
    case DType::boolean: return {.cudnn = CUDNN_DATA_BOOLEAN};
    case DType::u8:
    case DType::u16:
    case DType::i8:
    case DType::i16: return {};
    case DType::u32: return {.nccl = ncclUint32};
    case DType::u64: return {.nccl = ncclUint64};
    case DType::i32: return {.cudnn = CUDNN_DATA_INT32, .nccl = ncclInt32};
    case DType::i64: return {.cudnn = CUDNN_DATA_INT64, .nccl = ncclInt64};
    case DType::f16: return {CUDA_R_16F, CUDNN_DATA_HALF};
    case DType::bf16: return {CUDA_R_16BF, CUDNN_DATA_BFLOAT16};
    case DType::f32: return {CUDA_R_32F, CUDNN_DATA_FLOAT, ncclFloat32};
    case DType::f64: return {CUDA_R_64F, CUDNN_DATA_DOUBLE, ncclFloat64};
  }
  return {};
}

}  // namespace reel::cuda
