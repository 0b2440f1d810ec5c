// Tensors over the caller's own memory, with no copy.
#pragma once

#include <memory>
#include <optional>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::io {

struct WrapOptions {
  /// The strides in elements, which may be 0 or negative. The default is row-major.
  std::optional<Strides> strides = {};

  /// The device that holds the memory. The default device is not consulted.
  Device device = Device::cpu();

  /// The owner of the memory. Reel releases it once no tensor or kernel uses the memory, so its deleter may free the
  /// memory. Without a keeper, the memory must outlive every tensor, view, tape and traced function that uses it.
  std::shared_ptr<const void> keeper = {};
};

/// Makes a tensor whose first element is at `data`, which must be aligned to the dtype. Reel never writes to the
/// memory, and the caller must not write to it while a tensor uses it. A bool must be a byte of 0 or 1.
Tensor wrap(const void* data, DType dtype, const Shape& shape, WrapOptions options = {});

/// Like the above, with the dtype of `T`.
template <class T>
Tensor wrap(const T* data, const Shape& shape, WrapOptions options = {}) {
  return wrap(data, dtype_of<T>(), shape, std::move(options));
}

}  // namespace reel::io

#pragma GCC visibility pop
