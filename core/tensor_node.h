// What a Tensor points to. Only the engine uses it. It is in a public header so that Tensor's accessors can be inlined.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "reel/core/inline_vector.h"
#include "reel/core/storage.h"
#include "reel/core/tensor_spec.h"

#pragma GCC visibility push(default)

namespace reel::detail {

/// A number that one interceptor has attached to a tensor, such as its place on a tape.
struct Mark {
  uint64_t interceptor;
  int64_t value;
};

/// A tensor that one interceptor has attached to another, such as its tangent.
struct Companion;

/// How to compute in f64 a tensor that came from C++ numbers alone.
struct Recipe;

/// A tensor's description and memory. The elements are in `payload` or in `storage`. A view's elements are in the
/// memory of `base`.
struct TensorNode {
  static constexpr size_t payload_bytes = 128;

  /// Nodes come from a per-thread pool, with no lock.
  static void* operator new(size_t bytes);
  static void operator delete(void* block) noexcept;

  TensorNode(const TensorSpec& described, uint64_t described_hash) : spec(described), spec_hash(described_hash) {}
  ~TensorNode() {
    if (base) base->release();
  }

  void retain() { references.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    // The sole owner cannot race with anyone, and skips the atomic subtraction.
    if (is_unique() || references.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
  }
  bool is_unique() const { return references.load(std::memory_order_acquire) == 1; }
  void destroy() noexcept;

  /// The node that owns the elements' memory.
  TensorNode& owner() { return base ? *base : *this; }

  /// Called when a Tensor that points to the node is assigned to or moved from; see core/holders.h.
  void note_departure() noexcept {
    if (departures.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      count_departure();
    }
  }
  [[gnu::cold]] void count_departure() noexcept;

  std::atomic<int64_t> references = 1;
  std::atomic<uint64_t> departures = 0;  // It stays 0 until a traced function captures the tensor.
  TensorSpec spec;
  uint64_t spec_hash;
  void* data = payload;
  TensorNode* base = nullptr;  // Never itself a view, so destruction does not recurse.
  Storage storage;
  bool borrowed = false;  // The memory belongs to someone else, and Reel never writes to it.

  // The next four members are written only before the tensor is handed to the user.
  InlineVector<Mark, 2> marks;
  std::shared_ptr<Companion> companions;
  std::shared_ptr<const Recipe> recipe;
  uint64_t lineage = 0;

  alignas(64) std::byte payload[payload_bytes];
};

}  // namespace reel::detail

#pragma GCC visibility pop
