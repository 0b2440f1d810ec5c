// What this machine has to compute on.
#pragma once

#include <string>

#pragma GCC visibility push(default)

namespace reel {

/// The number of GPUs, which are Device::cuda(0) and so on. It is 0, silently, where there is no driver, or where Reel
/// was built without CUDA.
int gpu_count();

/// For people, a line each: the devices, the instruction sets, the libraries' versions, and whatever is missing.
std::string describe_devices();

}  // namespace reel

#pragma GCC visibility pop
