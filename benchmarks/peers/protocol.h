// A C++ peer's end of the exchange that comparison/peers.py describes.
#pragma once

#include <malloc.h>

#include <cstdint>
#include <functional>
#include <iomanip>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/measure.h"
#include "benchmarks/peers/exported.h"

namespace reel::bench {

/// `run` takes so many steps, and `latest` gives the results of the last. Returns when the input ends.
inline void serve(const std::string& version, const std::function<void(int64_t steps)>& run,
                  const std::function<std::vector<std::vector<double>>()>& latest) {
  // With malloc's defaults, a step can take thousands of page faults.
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
  mallopt(M_MMAP_MAX, 0);

  std::cout << std::setprecision(17) << R"({"version": ")" << version << R"(", "first_step_ms": )" << time_ms(run, 1)
            << R"(, "results": [)";
  const char* separator = "";
  for (int step = 0; step < 5; ++step) {
    if (step > 0) run(1);
    for (const double value : sampled(latest())) std::cout << std::exchange(separator, ", ") << value;
  }
  std::cout << "]}\n";

  // Reading std::cin flushes std::cout.
  for (double seconds = 0; std::cin >> seconds;) {
    const Measurement measured = measure(run, {.seconds = seconds});
    std::cout << R"({"step_ms": )" << measured.step_ms << R"(, "peak_mb": )" << measured.peak_mb << "}\n";
  }
}

}  // namespace reel::bench
