// The working memory that NVIDIA's libraries ask for.
#pragma once

#include <cstddef>
#include <cstdint>

#include "reel/core/backend.h"

namespace reel::cuda {

/// The libraries' fast kernels need addresses with this alignment. A view's address may lack it.
inline constexpr size_t vector_alignment = 16;
inline bool is_vector_aligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % vector_alignment == 0; }

/// A part of a kernel's scratch memory, with a stricter alignment than scratch memory has.
class Workspace {
 public:
  Workspace(size_t& scratch_bytes, size_t bytes)
      : bytes_(bytes), offset_(reserve_scratch(scratch_bytes, bytes > 0 ? bytes + alignment : 0)) {}

  size_t bytes() const { return bytes_; }

  void* in(void* scratch) const {
    if (bytes_ == 0) return nullptr;
    std::byte* start = static_cast<std::byte*>(scratch) + offset_;
    return start + -reinterpret_cast<uintptr_t>(start) % alignment;
  }

 private:
  static constexpr size_t alignment = 256;

  size_t bytes_;
  size_t offset_;
};

}  // namespace reel::cuda
