#include "reel/distributed/transport/channel.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <thread>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/distributed/transport/mpi.h"

namespace reel::distributed {
namespace {

constexpr std::string_view has_ended = "the end of its program";

// FNV-1a, which is the same in every build.
int64_t hash_of(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  return static_cast<int64_t>(hash);
}

MPI_Datatype type_of(const Collective& collective) {
  if (collective.sums() && collective.dtype == DType::f32) return MPI_FLOAT;
  if (collective.sums() && collective.dtype == DType::f64) return MPI_DOUBLE;
  const size_t size = itemsize(collective.dtype);
  return size == 1 ? MPI_INT8_T : size == 2 ? MPI_INT16_T : size == 4 ? MPI_INT32_T : MPI_INT64_T;
}

// MPI's own wait has no time limit, and keeps a core busy, which a thread that computes may need.
bool completes_within(MPI_Request request, double seconds) {
  const double start = seconds_now();
  for (int done = 0;;) {
    REEL_MPI(MPI_Test, &request, &done, MPI_STATUS_IGNORE);
    const double waited = seconds_now() - start;
    if (done || waited > seconds) return done != 0;
    if (waited > 1e-4) std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 16, 0.01)));
  }
}

}  // namespace

Channel::Channel() {
  int initialized = 0, threading = MPI_THREAD_SINGLE;
  REEL_MPI(MPI_Initialized, &initialized);
  owns_mpi_ = initialized == 0;
  if (owns_mpi_) REEL_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  REEL_MPI(MPI_Query_thread, &threading);
  allows_threads_ = threading >= MPI_THREAD_SERIALIZED;
  // A communicator of its own keeps Reel's messages apart from the program's.
  REEL_MPI(MPI_Comm_dup, MPI_COMM_WORLD, &communicator_);
  REEL_MPI(MPI_Comm_set_errhandler, communicator_, MPI_ERRORS_RETURN);
  REEL_MPI(MPI_Comm_rank, communicator_, &rank_);
  REEL_MPI(MPI_Comm_size, communicator_, &size_);
}

void Channel::agree(std::string_view intent) {
  if (const std::optional<std::string> difference = disagreement(intent, timeout)) throw Error(*difference);
}

std::optional<std::string> Channel::disagreement(std::string_view intent, double seconds) {
  int finalized = 0;
  REEL_MPI(MPI_Finalized, &finalized);
  if (finalized) fail("{}: MPI has been finalised", intent);
  if (!breakdown_.empty()) fail("{}: the ranks have lost each other, since {}", intent, breakdown_);

  extremes_ = {hash_of(intent), ~hash_of(intent)};
  MPI_Request request = nullptr;
  REEL_MPI(MPI_Iallreduce, MPI_IN_PLACE, extremes_.data(), 2, MPI_INT64_T, MPI_MAX, communicator_, &request);
  if (!completes_within(request, seconds)) {
    breakdown_ = message("rank {} has waited {} s for the others to reach {}", rank_, seconds, intent);
    fail("distributed: {}; if they may take so long, raise the timeout in distributed::init", breakdown_);
  }
  if (extremes_[0] == ~extremes_[1]) return std::nullopt;

  using Text = std::array<char, 256>;
  Text own{};
  intent.copy(own.data(), own.size() - 1);
  std::vector<Text> all(size_);
  exchange({Collective::Kind::all_gather, DType::u8, sizeof own}, &own, all.data());
  const auto other =
      std::ranges::find_if(all.begin() + 1, all.end() - 1, [&](const Text& text) { return text != all[0]; });
  return message("distributed: the ranks disagree: rank 0 is at {}, but rank {} is at {}", all[0].data(),
                 other - all.begin(), other->data());
}

void Channel::exchange(const Collective& collective, const void* input, void* output) const {
  const int count = static_cast<int>(collective.count);
  if (count == 0) return;
  MPI_Datatype type = type_of(collective);
  switch (collective.kind) {
    case Collective::Kind::all_reduce:
      return REEL_MPI(MPI_Allreduce, input == output ? MPI_IN_PLACE : input, output, count, type, MPI_SUM,
                      communicator_);
    case Collective::Kind::reduce_scatter:
      return REEL_MPI(MPI_Reduce_scatter_block, input, output, count, type, MPI_SUM, communicator_);
    case Collective::Kind::all_gather:
      return REEL_MPI(MPI_Allgather, input, count, type, output, count, type, communicator_);
    case Collective::Kind::broadcast:
      if (rank_ == collective.root) std::memmove(output, input, count * itemsize(collective.dtype));
      return REEL_MPI(MPI_Bcast, output, count, type, collective.root, communicator_);
  }
}

void Channel::leave() {
  if (!owns_mpi_) return;
  while (disagreement(has_ended, INFINITY)) continue;
  REEL_MPI(MPI_Finalize);
}

}  // namespace reel::distributed
