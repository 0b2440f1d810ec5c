// The entry of every test program. `--device cuda` makes the first GPU the default device, on which the tests then make
// their tensors, and leaves out the cases tagged [cpu]. With no GPU, nothing runs and the status is 4, which is
// Catch2's for "all skipped". A run in which one of NVIDIA's libraries has refused work fails, unless
// $REEL_TEST_ALLOWS_FALLBACKS is set.

#include <catch2/catch_session.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <cstdlib>
#include <iostream>
#include <string>

#include "reel/core/default_device.h"
#include "reel/core/error.h"
#include "reel/device/cuda/host/fallbacks.h"
#include "reel/ops/random.h"

namespace {

// Catch2 shuffles the cases, so without this a case's random inputs would depend on which ran before it.
struct Reseeder : Catch::EventListenerBase {
  using EventListenerBase::EventListenerBase;
  void testCaseStarting(const Catch::TestCaseInfo& /*info*/) override { reel::random::seed(0); }
};

}  // namespace

CATCH_REGISTER_LISTENER(Reseeder)

int main(int argc, char** argv) {
  Catch::Session session;
  std::string device = "cpu";
  session.cli(session.cli() | Catch::Clara::Opt(device, "cpu|cuda")["--device"]("the default device"));
  if (const int status = session.applyCommandLine(argc, argv); status != 0) return status;
  if (device != "cpu" && device != "cuda") {
    std::cerr << "--device must be cpu or cuda\n";
    return 1;
  }
  try {
    if (device == "cuda") reel::set_default_device(reel::Device::cuda());
  } catch (const reel::Error& error) {
    std::cout << "SKIPPED: " << error.what() << '\n';
    return 4;
  }
  if (device == "cuda") {
    Catch::ConfigData config = session.configData();
    config.testsOrTags.emplace_back("~[cpu]");
    session.useConfigData(config);
  }
  const int status = session.run();
  const int64_t fallbacks = reel::cuda::unexpected_fallbacks();
  if (fallbacks == 0 || std::getenv("REEL_TEST_ALLOWS_FALLBACKS")) return status;
  std::cout << "FAILED: the GPU fell back to a slower way " << fallbacks << " times; see the warnings above\n";
  return 1;
}
