// Direct access to the values of Variables, for kernels that update them in place.
#pragma once

#include <mutex>
#include <span>

#include "reel/core/variable.h"

namespace reel {

/// Keeps all other threads from reading and writing some distinct Variables. The locking thread may use those Variables
/// as usual. It must not use any other Variable, which could deadlock. No interceptor sees the lock's methods.
class VariableLock {
 public:
  explicit VariableLock(std::span<const Variable> variables);

  /// The stored tensor itself, which is row-major.
  const Tensor& value(size_t i) const;

  /// Stores a new value of the same shape and dtype.
  void replace(size_t i, Tensor value) const;

  /// The value's memory, for writing. If anything else holds that memory, the Variable first gets its own copy.
  void* own_memory(size_t i) const;

 private:
  std::span<const Variable> variables_;
  InlineVector<std::unique_lock<std::recursive_mutex>, 3> locks_;
};

}  // namespace reel
