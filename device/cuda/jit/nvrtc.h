// NVRTC, which needs no driver and no GPU.
#pragma once

#include <span>
#include <string>

#include "reel/device/cuda/runtime/library.h"

namespace reel::cuda {

/// A file of device/cuda/source/, which the build embeds as text. Kernels include it by its bare name.
struct Header {
  const char* name;
  const char* text;
};

std::span<const Header> headers();

/// Opens NVRTC on first use. Throws if the library is missing.
const Library& nvrtc_library();

/// Such as "13.0".
std::string nvrtc_version();

/// Everything that the result of `compile` depends on.
std::string compilation_key(const std::string& source, int architecture);

/// Compiles for a GPU of the given compute capability. Returns machine code, or PTX if NVRTC is older than the GPU.
std::string compile(const std::string& source, int architecture);

}  // namespace reel::cuda
