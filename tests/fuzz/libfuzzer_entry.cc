// libFuzzer's entry to the target that $REEL_FUZZ_TARGET names. It first adds the seeds to the folder
// $REEL_FUZZ_CORPUS.
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {

const reel::testing::FuzzTarget* target = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char *name = std::getenv("REEL_FUZZ_TARGET"), *corpus = std::getenv("REEL_FUZZ_CORPUS");
  for (const auto& known : reel::testing::fuzz_targets()) {
    if (name != nullptr && known.name == name) target = &known;
  }
  if (target == nullptr || corpus == nullptr) {
    std::cerr << "Run this through tools/fuzz, with a target that its --help lists.\n";
    std::exit(1);
  }
  int number = 0;
  for (const std::string& seed : target->seeds()) {
    std::ofstream(std::string(corpus) + "/seed-" + std::to_string(number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
