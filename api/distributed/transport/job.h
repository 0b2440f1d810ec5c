// This process's part in a job: its rank, and its transports, whose exchanges it keeps in order.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "reel/distributed/transport/transport.h"

namespace reel::distributed {

/// Thread-safe.
class Job {
 public:
  /// The first call joins the job. The Job is never destroyed.
  static Job& get();

  int rank() const { return channel_ ? channel_->rank() : 0; }
  int size() const { return channel_ ? channel_->size() : 1; }
  int local_rank() const { return local_rank_; }
  void set_timeout(double seconds);

  /// Returns `use(transport)` for the device's transport, after the other devices' pending exchanges have finished. All
  /// ranks must make their first use of a GPU together.
  auto with_transport(Device device, const auto& use) {
    const std::scoped_lock lock(mutex_);
    return use(transport_for(device));
  }

  /// Returns rank 0's `text` on every rank. All ranks call this.
  std::string text_of_first_rank(const std::string& intent, std::string text);

  /// Throws unless all ranks call this with the same `intent`.
  void agree(const std::string& intent);

 private:
  Job();

  Transport& transport_for(Device device);
  void find_neighbours();
  void connect(Device gpu);
  void leave();

  Channel* channel_;
  HostTransport host_;
  std::optional<GpuTransport> gpu_;
  std::optional<Device> gpu_device_;
  bool gpu_is_ahead_ = false;  // Whether the GPU's stream may still have agreements to make.
  int local_rank_ = 0;
  std::recursive_mutex mutex_;
};

}  // namespace reel::distributed
