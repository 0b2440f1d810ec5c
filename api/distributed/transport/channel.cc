// Open MPI is never linked. It is opened when a job first needs it, so one binary runs with and without it, and with
// the installation that launched it.

#include "reel/distributed/transport/channel.h"

#include <dlfcn.h>
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/distributed/transport/launcher.h"
#include "reel/distributed/transport/time_limit.h"

// Calls a function of MPI, and throws if it fails.
#define REEL_MPI(name, ...)                                                                                    \
  ::reel::distributed::require_mpi_success(                                                                    \
      [] {                                                                                                     \
        static const auto found = reinterpret_cast<decltype(&(name))>(::reel::distributed::mpi_symbol(#name)); \
        return found;                                                                                          \
      }()(__VA_ARGS__),                                                                                        \
      #name)

// Constants such as MPI_SUM are the addresses of objects in the library, so they have to be looked up too.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global)                                               \
  [] {                                                                                     \
    static const auto found = static_cast<type>(::reel::distributed::mpi_symbol(#global)); \
    return found;                                                                          \
  }()

namespace reel::distributed {
namespace {

// Open MPI has had this binary interface since version 3.
constexpr const char* file = "libmpi.so.40";

// Open MPI's plug-ins look for its symbols in the global scope.
constexpr int flags = RTLD_NOW | RTLD_GLOBAL;

void* open_library() {
  if (void* loaded = dlopen(file, flags | RTLD_NOLOAD)) return loaded;
  if (const char* of_launcher = std::getenv("OMPI_LIBDIR_LOC")) {
    if (void* opened = dlopen(message("{}/{}", of_launcher, file).c_str(), flags)) return opened;
  }
  if (void* opened = dlopen(file, flags)) return opened;
  fail("distributed: Open MPI's library is missing ({}); add its folder to LD_LIBRARY_PATH", dlerror());
}

// Throws if the library or the symbol is missing.
void* mpi_symbol(const char* name) {
  static void* const library = open_library();
  // The global scope comes first: a program that links MPI has its own copies of the constants, which the library uses.
  void* address = dlsym(RTLD_DEFAULT, name);
  if (!address) address = dlsym(library, name);
  if (!address) fail("distributed: {} has no {}; install Open MPI 4 or newer", file, name);
  return address;
}

void require_mpi_success(int result, const char* function) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  reinterpret_cast<decltype(&MPI_Error_string)>(mpi_symbol("MPI_Error_string"))(result, text.data(), &length);
  fail("{} failed: {}", function, text.data());
}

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
  // All else is copied, or is a sum of integers. Unsigned sums wrap around, and have the same bits as signed ones.
  switch (itemsize(collective.dtype)) {
    case 1: return MPI_UINT8_T;
    case 2: return MPI_UINT16_T;
    case 4: return MPI_UINT32_T;
    case 8: return MPI_UINT64_T;
    default: fail("distributed: elements of {} cannot be sent through MPI", collective.dtype);
  }
}

// Polls instead of calling MPI_Wait, which has no time limit, and keeps busy a core that a computing thread may need.
bool completes_within(MPI_Request request, double seconds) {
  const double start = seconds_now();
  for (int done = 0;;) {
    REEL_MPI(MPI_Test, &request, &done, MPI_STATUS_IGNORE);
    const double waited = seconds_now() - start;
    if (done || waited > seconds) return done != 0;
    if (waited > 1e-4) std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 16, 0.01)));
  }
}

// MPI aborts the process, or corrupts its own state, if it is used in these cases. These queries are safe on any
// thread.
void require_usable(std::string_view caller) {
  int finalized = 0, threading = MPI_THREAD_SINGLE, is_main = 0;
  REEL_MPI(MPI_Finalized, &finalized);
  if (finalized) fail("{}: MPI has been finalised; call MPI_Finalize after the last use of distributed", caller);
  REEL_MPI(MPI_Query_thread, &threading);
  if (threading >= MPI_THREAD_SERIALIZED) return;
  REEL_MPI(MPI_Is_thread_main, &is_main);
  if (!is_main) {
    fail("{}: only the thread that initialised MPI may call this; ask MPI_Init_thread for MPI_THREAD_SERIALIZED",
         caller);
  }
}

}  // namespace

bool is_mpi_job() {
  int initialized = 0;
  if (dlopen(file, RTLD_NOW | RTLD_NOLOAD)) REEL_MPI(MPI_Initialized, &initialized);
  return initialized != 0 || is_launched_as_rank();
}

Channel::Channel() {
  const TimeLimit limit(timeout, "the other ranks to join");
  int initialized = 0, threading = MPI_THREAD_SINGLE;
  REEL_MPI(MPI_Initialized, &initialized);
  owns_mpi_ = initialized == 0;
  if (owns_mpi_) REEL_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading);
  claim_rank();
  require_usable("distributed");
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
  require_usable(intent);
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
  // MPI cannot cancel a collective, which might write to the caller's memory after an exception.
  const TimeLimit limit(timeout, "an exchange to finish");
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
  const TimeLimit limit(timeout, "MPI to be finalised");
  REEL_MPI(MPI_Finalize);
}

}  // namespace reel::distributed
