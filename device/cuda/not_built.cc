// The back end of a build that found no CUDA toolkit.

#include "reel/core/fail.h"
#include "reel/device/cuda/backend.h"
#include "reel/device/cuda/communicator.h"

namespace reel::cuda {
namespace {

constexpr const char* reason =
    "this Reel was built without CUDA; install CUDA 13 and cuDNN 9, with their headers, and build it again";

}  // namespace

Backend& backend(Device device) { fail("cannot use {}: {}", device, reason); }

std::vector<Device> started_devices() { return {}; }

int count_gpus() noexcept { return 0; }

std::vector<std::string> describe() { return {message("cuda: {}", reason)}; }

Communicator::Id Communicator::make_id() { fail("cannot use NCCL: {}", reason); }

Communicator& Communicator::join(Device device, const Id& /*id*/, int /*rank*/, int /*size*/) {
  fail("cannot use {}: {}", device, reason);
}

}  // namespace reel::cuda
