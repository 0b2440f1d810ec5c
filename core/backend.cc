#include "reel/core/backend.h"

#include <chrono>
#include <cstring>
#include <ostream>

#include "reel/core/fail.h"
#include "reel/core/tensor_memory.h"

namespace reel {

std::string format_as(Device device) {
  const std::string name(name_of(device.kind()));
  return device == Device::cpu() ? name : name + ":" + std::to_string(device.ordinal());
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << format_as(device); }

std::string KernelRequest::name() const {
  return std::string(op.name) + (attrs.has_object() ? attrs.object<AttrObject>().summary() : "");
}

std::string format_as(const KernelRequest& request) {
  std::string inputs;
  for (const TensorSpec& input : request.inputs) inputs += (inputs.empty() ? "" : ", ") + format_as(input);
  return message("{}({}) on {}", request.name(), inputs, request.inputs[0].device);
}

void Backend::run_side_by_side(const Prerequisites& prerequisites, const std::function<void(size_t)>& action) {
  for (size_t i = 0; i < prerequisites.size(); ++i) action(i);
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::function<Backend::Interval()> Backend::timed(const Action& action) {
  const double start = seconds_now();
  action();
  return [interval = Interval{start, seconds_now() - start}] { return interval; };
}

void Backend::transfer(Device /*from*/, const void* source, Device /*to*/, void* destination, size_t bytes) {
  std::memcpy(destination, source, bytes);
}

void Backend::run_either(const void* flag, const Action& if_true, const Action& if_false) {
  (holds(flag) ? if_true : if_false)();
}

void Backend::run_while(const void* flag, const Action& body) {
  while (holds(flag)) body();
}

void copy_elements(const TensorSpec& from, const void* source, const TensorSpec& to, void* destination) {
  if (from.size() == 0) return;
  if (from.device == to.device) return prepare_copy(from, to).run({&source, &destination, nullptr});

  // Only dense blocks can be transferred. A strided source is packed first. The layout and the dtype are changed
  // afterwards, on the destination's device.
  TensorSpec sent = from;
  Storage packed;
  if (!from.is_dense()) {
    sent.lay_out(to.axis_order());
    packed = allocate_storage(sent);
    copy_elements(from, source, sent, packed.data());
    source = packed.data();
  }
  TensorSpec received = sent;
  received.device = to.device;
  const bool fits = received.dtype == to.dtype && received.same_layout(to);
  const Storage landed = fits ? Storage() : allocate_storage(received);
  backend_for(from.device == Device::cpu() ? to.device : from.device)
      .transfer(from.device, source, to.device, fits ? destination : landed.data(), sent.bytes());
  if (!fits) copy_elements(received, landed.data(), to, destination);
}

}  // namespace reel
