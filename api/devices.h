// Reports which devices this machine has.
#pragma once

#include <string>

#pragma GCC visibility push(default)

namespace reel {

/// The number of GPUs, which are Device::cuda(0) and so on. It is 0, with no error, if there is no driver or Reel
/// was built without CUDA.
int gpu_count();

/// A readable report of the devices, the instruction sets, the libraries' versions, and anything that is missing.
std::string describe_devices();

}  // namespace reel

#pragma GCC visibility pop
