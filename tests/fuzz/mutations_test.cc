// A short run of each fuzz target, on the same mutations of its seeds every time.
#include <catch2/catch_test_macros.hpp>
#include <random>

#include "tests/fuzz/targets.h"

using namespace reel::testing;

namespace {

void mutate(std::string& bytes, std::mt19937& random) {
  if (bytes.empty()) return;
  constexpr std::string_view telling = "0123456789-,;.\"'[]{}() \n";
  const size_t at = random() % bytes.size(), from = random() % bytes.size(), count = 1 + random() % 8;
  switch (random() % 8) {
    case 0: bytes.erase(at, count); break;
    case 1: bytes.insert(at, bytes.substr(from, count)); break;
    case 2: bytes.replace(at, count, bytes.substr(from, count)); break;
    case 3: bytes.replace(at, count, count, random() % 2 == 0 ? '\xff' : '9'); break;
    case 4: bytes[at] = static_cast<char>(random()); break;
    case 5: bytes[at] = static_cast<char>(bytes[at] + random() % 5 - 2); break;
    case 6: bytes[at] = telling[random() % telling.size()]; break;
    default: bytes.resize(at);
  }
}

}  // namespace

TEST_CASE("each parser loads or refuses every mutation of its seeds") {
  constexpr int trials = 3000;
  for (const FuzzTarget& target : fuzz_targets()) {
    CAPTURE(target.name);
    const std::vector<std::string> seeds = target.seeds();
    for (const std::string& seed : seeds) CHECK(target.accepts(seed));

    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run tries the same inputs.
    int accepted = 0;
    for (int trial = 0; trial < trials; ++trial) {
      CAPTURE(trial);
      std::string input = seeds[trial % seeds.size()];
      for (uint32_t changes = 1 + random() % 3; changes > 0; --changes) mutate(input, random);
      REQUIRE_NOTHROW(accepted += target.accepts(input) ? 1 : 0);
    }
    // The mutations reach both the checks and what lies behind them.
    CHECK(accepted > trials / 100);
    CHECK(accepted < trials);
  }
}
