// The device on which tensors are made when none is named.
#pragma once

#include "reel/core/device.h"
#include "reel/core/mode.h"

#pragma GCC visibility push(default)

namespace reel {

/// The default device, which starts as the CPU. Ops ignore it: they run where their inputs are.
Device default_device();

/// Sets the default device for all threads. Throws, and changes nothing, if the device cannot be used.
void set_default_device(Device device);

/// Makes `device` this thread's default for as long as the scope lives.
class DeviceScope {
 public:
  explicit DeviceScope(Device device);

 private:
  Mode::Scope scope_;
};

/// Waits for the work that a device has been given, and throws the first error that its kernels met, if any.
void synchronize(Device device = default_device());

}  // namespace reel

#pragma GCC visibility pop
