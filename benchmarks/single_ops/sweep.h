// Times single ops over a range of sizes. It knows nothing of Reel, so that LibTorch is timed by the same code.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "benchmarks/measure.h"

namespace reel::bench {

/// The numbers that both sides make their tensors of.
struct Elements {
  Elements(int64_t height, int64_t width)
      : rows(height), columns(width), values(height * width), places(values.size()) {
    uint64_t state = 1;
    for (size_t i = 0; i < values.size(); ++i) {
      state = state * 6364136223846793005 + 1442695040888963407;
      values[i] = static_cast<float>(state >> 40) * 0x1p-23F - 0.9F;
      places[i] = static_cast<int64_t>(state >> 20 & 0xFFFFF) % columns;
    }
  }

  int64_t rows, columns;
  std::vector<float> values;
  std::vector<int64_t> places;  ///< Within a row.
};

template <class Tensor>
using Ops = std::vector<std::pair<std::string, std::function<Tensor()>>>;

/// Prints a line of JSON for each size and op, of those that are named or else of all.
void sweep(const std::vector<std::string>& names, const auto& ops_on, const auto& checksum) {
  for (const auto& [rows, columns] :
       {std::pair{10, 10}, {25, 40}, {100, 100}, {250, 400}, {1000, 1000}, {2500, 4000}}) {
    for (const auto& entry : ops_on(Elements(rows, columns))) {
      if (!names.empty() && std::ranges::count(names, entry.first) == 0) continue;
      const auto run = [&](int64_t steps) {
        while (steps-- > 0) entry.second();
      };
      const double ms = measure(run, {.seconds = 0.04}).step_ms;
      std::printf("{\"op\": \"%s\", \"size\": %d, \"ms\": %g, \"checksum\": %.9g}\n", entry.first.c_str(),
                  rows * columns, ms, checksum(entry.second()));
    }
  }
}

}  // namespace reel::bench
