// WriteGuard: how an asynchronous device keeps its Variables unchanged after a kernel has met a bad value.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "reel/core/backend.h"

namespace reel {

/// A back end derives from this class too if it has an alarm: a word in the device's memory that is set from a kernel's
/// error until the host throws that error. While the alarm is set:
///
///   - a scatter returns its first input;
///   - copies, elementwise ops and fused loops do not write to a guarded buffer;
///   - a loop on a bool ends, since its counter may have stopped.
class WriteGuard {
 public:
  /// Null if the device has none.
  static WriteGuard* of(Device device) {
    return device == Device::cpu() ? nullptr : dynamic_cast<WriteGuard*>(&backend_for(device));
  }

  /// Copies `changed` to `destination`, or `old` if the alarm is set. `destination` may be `old`.
  virtual void replace(const void* old, const void* changed, void* destination, size_t bytes) = 0;

  /// Guards some buffers in the kernels that this thread starts during the scope's lifetime.
  class Scope {
   public:
    explicit Scope(std::span<void* const> buffers) : sorted_(buffers.begin(), buffers.end()) {
      std::ranges::sort(sorted_);
      outer_ = std::exchange(current(), this);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { current() = outer_; }

    /// Whether a guarded buffer starts at this address.
    static bool guards(const void* buffer) {
      return current() && std::ranges::binary_search(current()->sorted_, const_cast<void*>(buffer));
    }

   private:
    static const Scope*& current() {
      constinit thread_local const Scope* scope = nullptr;
      return scope;
    }

    InlineVector<void*, 8> sorted_;
    const Scope* outer_;
  };

 protected:
  ~WriteGuard() = default;
};

}  // namespace reel
