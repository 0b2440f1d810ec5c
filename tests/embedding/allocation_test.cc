// Memory runs out at each allocation of a training step in turn.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <thread>

#include "reel/core/memory.h"
#include "reel/device/cpu/threads.h"
#include "tests/embedding/learner.h"
#include "tests/embedding/scarce_memory.h"

namespace reel::testing {
namespace {

struct Scenario {
  bool traced;
  size_t earlier_steps;
  int64_t accumulation = 1;
};

struct Outcome {
  bool ran_out = false;
  bool threw = false;
  bool is_whole = false;  // The step was taken, or nothing has changed.
  bool goes_on = false;   // The next step gave the right bits.
};

// In a thread of its own, which starts with no plans and no pool of nodes, and frees both as it ends.
Outcome attempt(const Scenario& scenario, int64_t allowed, const std::vector<std::vector<double>>& states) {
  const size_t earlier_steps = scenario.earlier_steps;
  Outcome outcome;
  std::thread([&] {
    Learner learner(scenario.traced, 8, scenario.accumulation);
    for (size_t i = 0; i < earlier_steps; ++i) learner.step();
    {
      const ScarceMemory scarce(allowed);
      try {
        learner.step();
      } catch (const std::exception&) {
        outcome.threw = true;
      }
      outcome.ran_out = ScarceMemory::has_run_out();
    }
    const size_t taken = earlier_steps + (outcome.threw && learner.state() == states[earlier_steps] ? 0 : 1);
    outcome.is_whole = learner.state() == states[taken];
    learner.step();
    outcome.goes_on = learner.state() == states[taken + 1];
  }).join();
  return outcome;
}

}  // namespace

TEST_CASE("a step that runs out of memory throws, leaks nothing, is whole or not taken, and the next one works") {
  const auto scenario =
      GENERATE(values<Scenario>({{false, 0}, {false, 2}, {true, 0}, {true, 2}, {false, 2, 2}, {false, 3, 2}}));
  set_thread_count(1);
  memory::set_cache_limit(0);  // So that every buffer comes from the system.

  std::vector<std::vector<double>> states;
  for (Learner learner(scenario.traced, 8, scenario.accumulation); states.size() < 6; learner.step())
    states.push_back(learner.state());
  REQUIRE(states[0] != states[1]);
  attempt(scenario, INT64_MAX, states);

  int64_t allowed = 0;
  for (;; ++allowed) {
    const int64_t blocks = live_allocations();
    const size_t bytes = memory::stats().bytes_in_use;
    const Outcome outcome = attempt(scenario, allowed, states);
    const int64_t leaked = live_allocations() - blocks;
    CAPTURE(scenario.traced, scenario.earlier_steps, scenario.accumulation, allowed);
    REQUIRE(outcome.threw == outcome.ran_out);
    REQUIRE(outcome.is_whole);
    REQUIRE(outcome.goes_on);
    REQUIRE(leaked == 0);
    REQUIRE(memory::stats().bytes_in_use == bytes);
    if (!outcome.ran_out) break;
  }
  CHECK(allowed > 0);
}

}  // namespace reel::testing
