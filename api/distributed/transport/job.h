// This process's part in a job: its place, and the order of all that it exchanges.
#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "reel/distributed/transport/gpu_transport.h"
#include "reel/distributed/transport/host_transport.h"

namespace reel::distributed {

/// Thread-safe.
class Job {
 public:
  /// It joins on first use, and is never destroyed.
  static Job& get();

  int rank() const { return channel_ ? channel_->rank() : 0; }
  int size() const { return channel_ ? channel_->size() : 1; }
  int local_rank() const { return local_rank_; }
  void set_timeout(double seconds);

  /// Gives `use(transport)`, after all that other devices have still to exchange. The first use of a GPU takes all
  /// ranks.
  auto with_transport(Device device, const auto& use) {
    const std::scoped_lock lock(mutex_);
    return use(transport_for(device));
  }

  /// All ranks call these. The second throws unless all give the same words.
  std::string text_of_first_rank(const std::string& intent, std::string text);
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
  bool gpu_is_ahead_ = false;  // Its stream may have agreements still to make.
  int local_rank_ = 0;
  std::recursive_mutex mutex_;
};

}  // namespace reel::distributed
