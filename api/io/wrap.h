// Tensors over the caller's own memory, with no copy.
#pragma once

#include <memory>
#include <optional>

#include "reel/core/tensor.h"

#pragma GCC visibility push(default)

namespace reel::io {

struct WrapOptions {
  /// In elements, and row-major if not given. They may be 0 or negative.
  std::optional<Strides> strides = {};

  /// Where the memory is, whatever the default device.
  Device device = Device::cpu();

  /// Released once no tensor and no kernel uses the memory, so its deleter may free it. Without one, the memory must
  /// outlive the tensor and every view, tape and traced function that holds it.
  std::shared_ptr<const void> keeper = {};
};

/// A tensor whose first element is at `data`, which is aligned to the dtype. Reel never writes to the memory, and the
/// caller must not while a tensor uses it. A bool is a byte of 0 or 1.
Tensor wrap(const void* data, DType dtype, const Shape& shape, WrapOptions options = {});

template <class T>
Tensor wrap(const T* data, const Shape& shape, WrapOptions options = {}) {
  return wrap(data, dtype_of<T>(), shape, std::move(options));
}

}  // namespace reel::io

#pragma GCC visibility pop
