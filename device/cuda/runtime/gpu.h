// One GPU: its context, its stream, its memory, and the errors of its kernels.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "reel/core/allocator.h"
#include "reel/device/cuda/runtime/driver.h"
#include "reel/device/cuda/source/fault.h"

namespace reel::cuda {

class TaskQueue;

struct GpuProperties {
  /// Queries the driver. This needs no context.
  explicit GpuProperties(int ordinal);

  std::string name;
  int architecture;  ///< The compute capability, such as 90.
  int multiprocessors;
  size_t memory;
};

/// A Gpu is thread-safe, and is never destroyed. All threads share one stream, so freed memory can be handed out again
/// at once: the next kernel that uses the memory runs after the previous one.
class Gpu final : public CachingAllocator {
 public:
  /// Starts the GPU on first use. Throws, saying what is missing, if it cannot be used.
  static Gpu& of(Device device);

  /// While a Scope lives, this thread's calls to the driver and the libraries go to the GPU. Call every method below
  /// inside a Scope, and prepare and run every kernel inside one. The host program's own context is restored
  /// afterwards.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    CUcontext displaced_ = nullptr;
  };

  const GpuProperties& properties() const { return properties_; }
  CUcontext context() const { return context_; }

  /// Where this thread's work goes now: the GPU's stream, or the one that is capturing it. Ask again for each launch.
  CUstream stream() const;

  /// Runs a task on another thread of the host, after the earlier tasks. No kernel waits for it. During a capture, the
  /// task is run at each launch of the graph instead. It must not throw, and must not use a GPU.
  void run_aside(std::function<void()> task) const;

  /// Waits for the stream and for those tasks. Throws, and so abandons the capture, if this thread's work is being
  /// captured.
  void wait() const;

  /// Whether a finished kernel has reported a fault.
  bool has_fault() const;

  /// If so, throws the fault, and clears it and the alarm.
  void throw_fault();

  /// The device addresses of the two members of the Alarm.
  CUdeviceptr alarm_address() const { return alarm_address_; }
  CUdeviceptr fault_address() const { return fault_address_; }

 private:
  explicit Gpu(Device device);

  void* system_allocate(size_t bytes) noexcept override;
  void system_free(void* data, size_t bytes) noexcept override;

  GpuProperties properties_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  Fault* fault_ = nullptr;  // In the host's memory, which the GPU writes to.
  CUdeviceptr fault_address_ = 0;
  CUdeviceptr alarm_address_ = 0;
  TaskQueue* tasks_;
};

}  // namespace reel::cuda
