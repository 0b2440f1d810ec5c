// The test program's entry, and the four functions that core/ expects from api/. They are all that has to change for a
// new back end.

#include <catch2/catch_session.hpp>

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/device/cpu/backend.h"
#include "tests/backend/toy_backend.h"

namespace reel {

Backend& backend_for(Device device) {
  if (device == Device::cpu()) return cpu::backend();
  if (device != toy::device) fail("cannot use {}: there is no such device", device);
  return toy::backend();
}

std::string_view name_of(Device::Kind kind) { return kind == toy::kind ? "toy" : "cpu"; }

std::vector<Device> devices_in_use() { return {Device::cpu(), toy::device}; }

void inspection::start_from_environment() {}

}  // namespace reel

int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
