#include "benchmarks/measure.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace reel::bench {
namespace {

using Run = std::function<void(int64_t)>;

// Long enough that reading the clock costs nothing, and short enough that most blocks meet no interruption.
constexpr double shortest_block_ms = 2;

// Returns the number of steps that fill a block.
int64_t warm_up(const Run& run, double budget_ms) {
  int64_t block = 1;
  for (double spent_ms = 0; spent_ms < budget_ms;) {
    const double block_ms = time_ms(run, block);
    spent_ms += block_ms;
    if (block_ms < shortest_block_ms) block *= 2;
  }
  return block;
}

double median_step_ms(const Run& run, double budget_ms) {
  if (const double step_ms = time_ms(run, 1); step_ms >= budget_ms) return step_ms;
  const int64_t block = warm_up(run, budget_ms / 5);
  std::vector<double> blocks_ms;
  double spent_ms = 0;
  do {
    blocks_ms.push_back(time_ms(run, block));
    spent_ms += blocks_ms.back();
  } while (spent_ms < budget_ms);
  std::ranges::sort(blocks_ms);
  const double median_ms = (blocks_ms[(blocks_ms.size() - 1) / 2] + blocks_ms[blocks_ms.size() / 2]) / 2;
  return median_ms / static_cast<double>(block);
}

// getrusage would not do: its maximum is inherited from the process that started this one.
double peak_resident_mb() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kib = 0; word == "VmHWM:" && status >> kib) return kib * 1024 / 1e6;
  }
  throw std::runtime_error("cannot read the peak memory (VmHWM) from /proc/self/status");
}

}  // namespace

double time_ms(const Run& run, int64_t steps) {
  const auto start = std::chrono::steady_clock::now();
  run(steps);
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

Measurement measure(const Run& run, const Budget& budget) {
  const double first_step_ms = time_ms(run, 1);
  const double step_ms = budget.steps ? time_ms(run, *budget.steps) / static_cast<double>(*budget.steps)
                                      : median_step_ms(run, budget.seconds * 1e3);
  return {.step_ms = step_ms, .first_step_ms = first_step_ms, .peak_mb = peak_resident_mb()};
}

}  // namespace reel::bench
