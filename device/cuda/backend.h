// The CUDA back end. In a build without a CUDA toolkit, not_built.cc stands in for it.
#pragma once

#include <string>
#include <vector>

#include "reel/core/backend.h"

namespace reel::cuda {

/// The back end is created on first use and never destroyed. If the device cannot be used, the error says what is
/// missing.
Backend& backend(Device device);

/// The GPUs whose back end has been created.
std::vector<Device> started_devices();

/// How many GPUs the driver has, or 0 if there is no usable driver.
int count_gpus() noexcept;

/// Returns lines of text that describe each GPU and each of NVIDIA's libraries, or say what is missing.
std::vector<std::string> describe();

}  // namespace reel::cuda
