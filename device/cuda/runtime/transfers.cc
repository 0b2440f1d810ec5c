#include "reel/device/cuda/runtime/transfers.h"

#include <algorithm>
#include <cstring>

#include "reel/core/backend.h"

namespace reel::cuda {

Transfers::Transfers(Gpu& gpu) : gpu_(gpu) {
  const Gpu::Scope scope(gpu);
  std::ranges::generate(ring_, make_segment);
  std::ranges::generate(landings_, make_segment);
}

Transfers::Segment Transfers::make_segment() {
  void* memory = nullptr;
  REEL_DRIVER(cuMemHostAlloc, &memory, segment_bytes, 0);
  Segment segment{static_cast<std::byte*>(memory)};
  REEL_DRIVER(cuEventCreate, &segment.done, CU_EVENT_DISABLE_TIMING);
  return segment;
}

void Transfers::upload(const void* source, void* destination, size_t bytes) {
  const std::scoped_lock lock(upload_mutex_);
  for (size_t done = 0; done < bytes; done += segment_bytes) {
    const size_t count = std::min(bytes - done, segment_bytes);
    if (filled_ + count > segment_bytes) {
      REEL_DRIVER(cuEventRecord, ring_[current_].done, gpu_.stream());
      current_ = (current_ + 1) % ring_.size();
      filled_ = 0;
      REEL_DRIVER(cuEventSynchronize, ring_[current_].done);
    }
    std::byte* pinned = ring_[current_].memory + reserve_scratch(filled_, count);
    std::memcpy(pinned, static_cast<const std::byte*>(source) + done, count);
    REEL_DRIVER(cuMemcpyHtoDAsync, address_of(destination) + done, pinned, count, gpu_.stream());
  }
}

void Transfers::download(const void* source, void* destination, size_t bytes) {
  gpu_.wait();
  const std::scoped_lock lock(download_mutex_);
  const auto landing = [&](size_t at) -> const Segment& { return landings_[at / segment_bytes % landings_.size()]; };
  const auto count = [&](size_t at) { return std::min(bytes - at, segment_bytes); };
  const auto fetch = [&](size_t at) {
    if (at >= bytes) return;
    REEL_DRIVER(cuMemcpyDtoHAsync, landing(at).memory, address_of(source) + at, count(at), gpu_.stream());
    REEL_DRIVER(cuEventRecord, landing(at).done, gpu_.stream());
  };
  fetch(0);
  for (size_t at = 0; at < bytes; at += segment_bytes) {
    fetch(at + segment_bytes);  // The next segment is transferred while this one is copied out.
    REEL_DRIVER(cuEventSynchronize, landing(at).done);
    std::memcpy(static_cast<std::byte*>(destination) + at, landing(at).memory, count(at));
  }
}

}  // namespace reel::cuda
