#include "reel/distributed/transport/job.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/device/cpu/cores.h"
#include "reel/distributed/world.h"

namespace reel::distributed {

using Kind = Collective::Kind;

Job& Job::get() {
  static auto* const job = new Job;
  return *job;
}

Job::Job() : channel_(is_mpi_job() ? new Channel : nullptr), host_(channel_) {
  if (!channel_) return;
  set_timeout(Options().timeout);
  find_neighbours();
  // A rank that has failed must not wait for the others. The launcher ends them when it sees the exit status. A child
  // of `fork` is not a rank, so it must not leave the job either.
  static const pid_t process = getpid();
  const auto at_end = [](int status, void* job) {
    if (status == 0 && getpid() == process) static_cast<Job*>(job)->leave();
  };
  on_exit(at_end, this);
}

void Job::set_timeout(double seconds) {
  if (channel_) channel_->timeout = seconds;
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
  gpu_.emplace(cuda::Communicator::join(gpu, id, rank(), size()), channel_);
  gpu_device_ = gpu;
}

std::string Job::text_of_first_rank(const std::string& intent, std::string text) {
  with_transport(Device::cpu(), [&](Transport& transport) {
    int64_t length = std::ssize(text);
    transport.run({{Kind::broadcast, DType::i64, 1}, intent}, &length, &length);
    text.resize(length);
    if (length > 0) transport.run({{Kind::broadcast, DType::u8, length}, intent}, text.data(), text.data());
  });
  return text;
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
