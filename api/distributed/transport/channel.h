// The connection to the other ranks, through MPI.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "reel/device/collective.h"
#include "reel/distributed/world.h"

struct ompi_communicator_t;  // NOLINT(readability-identifier-naming)

namespace reel::distributed {

/// Whether the program has initialised MPI itself, or else is_launched_as_rank().
bool is_mpi_job();

/// One thread at a time may use a channel. It is never destroyed, since MPI may still be waiting to write to it.
class Channel {
 public:
  /// Initialises MPI, unless the program has.
  Channel();

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Whether threads other than the program's main thread may use MPI.
  bool allows_threads() const { return allows_threads_; }

  /// Waits until all ranks have called this, each with a description of what it is about to do. If the descriptions
  /// differ, all ranks throw. The channel stays usable.
  void agree(std::string_view intent);

  /// Call `agree` first. For an all-reduce or a broadcast, the input and the output may be the same memory. If it
  /// takes longer than the timeout, the process ends.
  void exchange(const Collective& collective, const void* input, void* output) const;

  /// Waits until all ranks have ended, and then finalises MPI. Meanwhile, any rank that reaches a collective is told
  /// that this rank has ended.
  void leave();

  /// The seconds for which a rank waits for the others. It is static, since it also limits the constructor.
  static inline std::atomic<double> timeout = Options().timeout;

 private:
  std::optional<std::string> disagreement(std::string_view intent, double seconds);

  ompi_communicator_t* communicator_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
  bool owns_mpi_ = false;
  bool allows_threads_ = false;
  std::array<int64_t, 2> extremes_{};  // The greatest hash of an intent, and the greatest complement of one.
  std::string breakdown_;              // Why nothing more can be exchanged.
};

}  // namespace reel::distributed
