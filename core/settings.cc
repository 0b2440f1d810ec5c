// The settings that ops read: the default device and dtype, autocast, and the switches for a GPU's math.
// The Modes here are never destroyed, so that ops still work while the program exits.

#include <atomic>

#include "reel/core/autocast.h"
#include "reel/core/backend.h"
#include "reel/core/default_device.h"
#include "reel/core/default_dtype.h"
#include "reel/core/fail.h"
#include "reel/core/math_settings.h"
#include "reel/core/mode.h"
#include "reel/core/plan.h"

namespace reel {
namespace {

// The mode's value has the device's kind in its lowest byte, and its ordinal above that. So 0 is the CPU.
const Mode& device_mode() {
  static const auto* const instance = new Mode("default device", 0);
  return *instance;
}

int64_t usable(Device device) {
  backend_for(device);
  return int64_t{device.ordinal()} << 8 | static_cast<int64_t>(device.kind());
}

const Mode& dtype_mode() {
  static const auto* const instance = new Mode("bits of the default dtype", 32);
  return *instance;
}

constexpr int64_t off = 0;  // Any other value is a DType.

const Mode& autocast_mode() {
  static const auto* const instance = new Mode("autocast", off);
  return *instance;
}

int64_t code_of(std::optional<DType> dtype) {
  if (dtype && !is_half(*dtype)) fail("Autocast: the dtype is {}, but must be bf16 or f16", *dtype);
  return dtype ? static_cast<int64_t>(*dtype) : off;
}

constinit std::atomic<bool> tf32 = false;
constinit std::atomic<bool> deterministic = false;

void change(std::atomic<bool>& setting, bool on) {
  if (setting.exchange(on) != on) invalidate_plans();
}

}  // namespace

Device default_device() {
  const int64_t value = device_mode().get();
  return {static_cast<Device::Kind>(value & 0xff), static_cast<int>(value >> 8)};
}

void set_default_device(Device device) { device_mode().set(usable(device)); }

DeviceScope::DeviceScope(Device device) : scope_(device_mode(), usable(device)) {}

void synchronize(Device device) { backend_for(device).synchronize(); }

DType default_dtype() { return dtype_mode().get() == 64 ? DType::f64 : DType::f32; }

void set_default_dtype(DType dtype) {
  if (dtype != DType::f32 && dtype != DType::f64) {
    fail("set_default_dtype: the dtype is {}, but must be f32 or f64; for f16 and bf16, use Autocast", dtype);
  }
  dtype_mode().set(dtype == DType::f64 ? 64 : 32);
}

Autocast::Autocast(std::optional<DType> dtype) : scope_(autocast_mode(), code_of(dtype)) {}

std::optional<DType> Autocast::dtype() {
  const int64_t code = autocast_mode().get();
  return code == off ? std::nullopt : std::optional(static_cast<DType>(code));
}

bool uses_tf32() { return tf32; }

void set_tf32(bool on) { change(tf32, on); }

bool is_deterministic() { return deterministic; }

void set_deterministic(bool on) { change(deterministic, on); }

}  // namespace reel
