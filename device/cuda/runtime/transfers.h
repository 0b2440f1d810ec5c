// Copies between the host's ordinary memory and a GPU, through pinned buffers.
#pragma once

#include <array>
#include <mutex>

#include "reel/device/cuda/runtime/gpu.h"

namespace reel::cuda {

/// Thread-safe, and never destroyed.
class Transfers {
 public:
  explicit Transfers(Gpu& gpu);

  /// Returns as soon as the source has been read. It waits for the GPU only if every pinned buffer still holds an
  /// upload in progress.
  void upload(const void* source, void* destination, size_t bytes);

  /// Waits for the stream.
  void download(const void* source, void* destination, size_t bytes);

 private:
  static constexpr size_t segment_bytes = size_t{4} << 20;

  struct Segment {
    std::byte* memory = nullptr;
    CUevent done = nullptr;  // Recorded after the last copy that uses the memory.
  };

  static Segment make_segment();

  Gpu& gpu_;

  std::mutex upload_mutex_;
  std::array<Segment, 8> ring_;
  size_t current_ = 0;
  size_t filled_ = 0;  // The bytes in use in the current segment, which small uploads share.

  std::mutex download_mutex_;
  std::array<Segment, 2> landings_;
};

}  // namespace reel::cuda
