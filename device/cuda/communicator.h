// Collectives between the GPUs of several processes, through NCCL.
#pragma once

#include <array>

#include "reel/core/device.h"
#include "reel/device/collective.h"

namespace reel::cuda {

/// Only one thread at a time may use a communicator. Its methods only queue work, or record work in the CUDA graph that
/// is being captured.
class Communicator {
 public:
  /// One rank makes the id, and every rank passes it to `join`.
  using Id = std::array<char, 128>;
  static Id make_id();

  /// Returns when all ranks have joined. The communicator is never destroyed, since destroying it hangs while a CUDA
  /// graph still uses it.
  static Communicator& join(Device device, const Id& id, int rank, int size);

  /// An optional function that another thread calls each time the collective is launched, in a CUDA graph too. The
  /// collective does not wait for it, but the host does before it reads any result. The function must not use a GPU.
  struct Prelude {
    void (*function)(void*) = nullptr;
    void* argument = nullptr;
  };

  /// Runs a collective after all work so far, and before all later work. If a kernel has failed on any rank, the
  /// collective sets the alarm of every rank.
  virtual void run(const Collective& collective, const Prelude& prelude, const void* input, void* output) = 0;

  /// `start` runs a collective in place, overlapped with later kernels. `wait` makes later kernels wait for the started
  /// collectives.
  virtual void start(const Collective& collective, const Prelude& prelude, void* data) = 0;
  virtual void wait() = 0;

 protected:
  ~Communicator() = default;
};

}  // namespace reel::cuda
