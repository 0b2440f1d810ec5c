// This process's part in a job: its rank, and its transports, whose exchanges it keeps in order.
#pragma once

#include <sys/types.h>

#include <functional>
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

  /// Returns `use(transport)` for the device's transport, after the other devices' pending exchanges have finished. All
  /// ranks must make their first use of a GPU together.
  auto with_transport(Device device, const auto& use) {
    require_own_process();
    const std::scoped_lock lock(mutex_);
    return use(transport_for(device));
  }

  /// Returns the `text` of the rank `root` on every rank. All ranks call this.
  std::string text_of(int root, const std::string& intent, std::string text);

  /// All ranks call this, and run `action`, which must use no collective. If it throws on any rank, all ranks throw.
  void together(const std::string& intent, const std::function<void()>& action);

  /// Throws unless all ranks call this with the same `intent`.
  void agree(const std::string& intent);

 private:
  Job();

  void require_own_process() const;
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
  pid_t process_;
  std::recursive_mutex mutex_;
};

}  // namespace reel::distributed
