#include "reel/distributed/transport/job.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <exception>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/device/cpu/cores.h"
#include "reel/distributed/transport/time_limit.h"

namespace reel::distributed {

using Kind = Collective::Kind;

Job& Job::get() {
  static auto* const job = new Job;
  return *job;
}

Job::Job() : channel_(is_mpi_job() ? new Channel : nullptr), host_(channel_), process_(getpid()) {
  if (!channel_) return;
  find_neighbours();
  // A rank that has failed must not wait for the others. The launcher ends them when it sees the exit status.
  const auto at_end = [](int status, void* job) {
    if (status == 0) static_cast<Job*>(job)->leave();
  };
  on_exit(at_end, this);
}

// A child of `fork` is not a rank. It must not use the rank's connections, even to leave the job.
void Job::require_own_process() const {
  if (channel_ && getpid() != process_) fail("distributed: a process that a rank has forked cannot use collectives");
}

void Job::find_neighbours() {
  struct Place {
    std::array<char, HOST_NAME_MAX + 8> machine;
    cpu_set_t cores;
  } own{};
  gethostname(own.machine.data(), own.machine.size());
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  std::vector<Place> all(size());
  host_.run({{Kind::all_gather, DType::u8, sizeof own}, "init"}, &own, all.data());

  const auto is_local = [&](const Place& other) { return other.machine == own.machine; };
  const auto shares_cores = [&](const Place& other) { return is_local(other) && CPU_EQUAL(&other.cores, &own.cores); };
  local_rank_ = static_cast<int>(std::count_if(all.begin(), all.begin() + rank(), is_local));
  cpu::share_cores(static_cast<int>(std::ranges::count_if(all, shares_cores)),
                   static_cast<int>(std::ranges::count_if(all, is_local)));
}

Transport& Job::transport_for(Device device) {
  if (device == Device::cpu()) {
    if (std::exchange(gpu_is_ahead_, false)) {
      gpu_->wait();
      backend_for(*gpu_device_).synchronize();
    }
    return host_;
  }
  if (!gpu_) connect(device);
  if (device != gpu_device_) {
    fail("distributed: a rank has one GPU, and this one has used {} and now {}; start a rank for each", *gpu_device_,
         device);
  }
  host_.wait();
  gpu_is_ahead_ = channel_ != nullptr;
  return *gpu_;
}

void Job::connect(Device gpu) {
  if (gpu.kind() != Device::Kind::cuda) fail("distributed: tensors on {} cannot be sent; move them to the CPU", gpu);
  if (channel_ && !channel_->allows_threads()) {
    fail("distributed: GPUs need MPI_THREAD_SERIALIZED; ask MPI_Init_thread for it, or leave MPI to Reel");
  }
  cuda::Communicator::Id id{};
  if (rank() == 0) id = cuda::Communicator::make_id();
  host_.run({{Kind::broadcast, DType::u8, sizeof id}, "its first collective on a GPU"}, &id, &id);
  const TimeLimit limit(Channel::timeout, "the other ranks' GPUs to join");
  gpu_.emplace(cuda::Communicator::join(gpu, id, rank(), size()), channel_);
  gpu_device_ = gpu;
}

std::string Job::text_of(int root, const std::string& intent, std::string text) {
  with_transport(Device::cpu(), [&](Transport& transport) {
    int64_t length = std::ssize(text);
    transport.run({{Kind::broadcast, DType::i64, 1, root}, intent}, &length, &length);
    text.resize(length);
    if (length > 0) transport.run({{Kind::broadcast, DType::u8, length, root}, intent}, text.data(), text.data());
  });
  return text;
}

void Job::together(const std::string& intent, const std::function<void()>& action) {
  std::exception_ptr failure;
  std::string complaint;
  try {
    action();
  } catch (const std::exception& error) {
    failure = std::current_exception();
    complaint = error.what();
  } catch (...) {
    failure = std::current_exception();
    complaint = "an exception that is not a std::exception";
  }
  const uint8_t has_failed = failure ? 1 : 0;
  std::vector<uint8_t> failures(size());
  with_transport(Device::cpu(), [&](Transport& transport) {
    transport.run({{Kind::all_gather, DType::u8, 1}, intent}, &has_failed, failures.data());
  });
  const auto first = static_cast<int>(std::ranges::find(failures, 1) - failures.begin());
  if (first == size()) return;
  complaint = text_of(first, intent, complaint);
  if (failure) std::rethrow_exception(failure);
  fail("on rank {}: {}", first, complaint);
}

void Job::agree(const std::string& intent) {
  char nothing = 0;
  with_transport(Device::cpu(), [&](Transport& transport) {
    transport.run({{Kind::broadcast, DType::u8, 0}, intent}, &nothing, &nothing);
  });
}

void Job::leave() try {
  with_transport(Device::cpu(), [](Transport& transport) { transport.wait(); });
  channel_->leave();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the launcher reports a rank that has not finalised.
}

}  // namespace reel::distributed
