#include "reel/io/safetensors.h"

#include "reel/core/default_device.h"
#include "reel/io/safetensors/file.h"

namespace reel::io {

StateDict load_safetensors(const std::filesystem::path& path, const SafetensorsOptions& options) {
  return reading("load_safetensors", path, [&] { return safetensors::File(path).tensors(default_device(), options); });
}

Metadata load_safetensors_metadata(const std::filesystem::path& path) {
  return reading("load_safetensors_metadata", path, [&] { return safetensors::File(path).metadata(); });
}

void save_safetensors(const std::filesystem::path& path, const StateDict& tensors, const Metadata& metadata) {
  writing("save_safetensors", path, [&] { safetensors::write(path, tensors, metadata); });
}

}  // namespace reel::io
