// Which back end serves which device.

#include "reel/device/cpu/backend.h"
#include "reel/device/cuda/backend.h"

namespace reel {

Backend& backend_for(Device device) { return device == Device::cpu() ? cpu::backend() : cuda::backend(device); }

std::string_view name_of(Device::Kind kind) { return kind == Device::Kind::cpu ? "cpu" : "cuda"; }

std::vector<Device> devices_in_use() {
  std::vector<Device> devices = cuda::started_devices();
  devices.insert(devices.begin(), Device::cpu());
  return devices;
}

}  // namespace reel
