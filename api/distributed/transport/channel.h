// The connection to the other ranks, through MPI.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "reel/device/collective.h"

struct ompi_communicator_t;  // NOLINT(readability-identifier-naming)

namespace reel::distributed {

/// One thread at a time may use it. It is never destroyed, since MPI may still be waiting to write to it.
class Channel {
 public:
  /// Initialises MPI, unless the program has.
  Channel();

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Whether the program's own thread is not the only one that may use MPI.
  bool allows_threads() const { return allows_threads_; }

  /// Waits until all ranks have come, each with what it is about to do. If that differs, all throw, and can go on.
  void agree(std::string_view intent);

  /// Comes after `agree`. The input may be the output of an all-reduce or a broadcast.
  void exchange(const Collective& collective, const void* input, void* output) const;

  /// Tells each rank that comes to a collective that this one has ended, until all have. Then finalises MPI.
  void leave();

  std::atomic<double> timeout = 0;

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
