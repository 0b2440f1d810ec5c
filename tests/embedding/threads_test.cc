// Reel, called from several of the host's threads at once. CI also runs this under ThreadSanitizer.
#include <omp.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <chrono>
#include <cmath>
#include <thread>

#include "reel/debug/profiler.h"
#include "reel/reel.h"
#include "tests/embedding/learner.h"
#include "tests/support/expect.h"

namespace reel::testing {
namespace {

constexpr int callers = 4;

// Calls `work` with each number below `callers`, in threads of the host's own; or in a parallel region of its own.
using Host = void (*)(const std::function<void(int)>&);

void in_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads(callers);
  for (int i = 0; i < callers; ++i) threads[i] = std::jthread(work, i);
}

void in_region(const std::function<void(int)>& work) {
#pragma omp parallel for num_threads(callers)
  for (int i = 0; i < callers; ++i) work(i);
}

Host each_host() { return GENERATE(as<Host>(), in_threads, in_region); }

// Large enough for its loops to be divided between threads.
double last_loss(bool traced) {
  Learner learner(traced, 128);
  for (int step = 0; step < 3; ++step) learner.step(48, 8);
  return learner.step(48, 8);
}

}  // namespace

TEST_CASE("threads that each train a model get what one gets alone") {
  const Host host = each_host();
  const double expected = last_loss(false);
  std::vector<double> losses(callers);
  host([&](int i) { losses[i] = last_loss(i % 2 == 0); });
  for (const double loss : losses) CHECK(std::abs(loss - expected) < 1e-4);
}

TEST_CASE("threads share a model, a traced function and their inputs") {
  const Host host = each_host();
  const nn::Sequential model(nn::Conv2d(2, 8, 3), nn::ReLU(), nn::Flatten(), nn::Linear(8L * 14 * 14, 5));
  const Tensor images = random::normal({16, 2, 16, 16});
  const auto gradient = [&](const Tensor& x) {
    return grad([&](const Tensor& y) { return sum(square(model(y))); })(x);
  };
  auto traced = trace(gradient);
  const Tensor expected = gradient(images);
  if (GENERATE(false, true)) traced(images);  // Its kernels are then made for all cores.

  std::vector<Tensor> results(callers);
  host([&](int i) {
    for (int rows = 14; rows <= 16; ++rows)
      results[i] = i == 0 ? gradient(images[Slice(0, rows)]) : traced(images[Slice(0, rows)]);
  });
  for (const Tensor& result : results) expect_close(result, expected, Tolerance{.absolute = 1e-4});
}

TEST_CASE("no thread's update of a Variable is lost, and none is seen half done") {
  const Host host = each_host();
  const Variable total(zeros({50000}));
  auto traced = trace([&] { total.assign_add(tensor(1.0)); });
  std::atomic<int> torn = 0;
  host([&](int i) {
    for (int step = 0; step < 20; ++step) {
      i % 2 == 0 ? traced() : total.assign_add(tensor(1.0));
      const Tensor seen = total.value();
      if ((min(seen) != max(seen)).item<bool>()) ++torn;
    }
  });
  CHECK(torn == 0);
  expect_equal(total, full({50000}, 20.0 * callers));
}

TEST_CASE("threads never draw the same random numbers") {
  const Host host = each_host();
  std::vector<Tensor> draws(callers);
  host([&](int i) { draws[i] = random::uniform({100}, DType::f64); });
  const Tensor sorted = sort(concat(draws));
  CHECK(all(sorted[Slice(1, {})] > sorted[Slice(0, -1)]).item<bool>());
}

TEST_CASE("the host changes the thread count, empties the cache and profiles while its threads train") {
  const double expected = last_loss(false);
  const int threads = thread_count();
  std::vector<double> losses(callers, expected);
  in_threads([&](int i) {
    if (i > 0) losses[i] = last_loss(i % 2 == 0);
    for (int change = 0; i == 0 && change < 12; ++change) {
      set_thread_count(1 + change % 3);
      const debug::Profiler profiler;
      memory::release_cache();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
  set_thread_count(threads);
  for (const double loss : losses) CHECK(std::abs(loss - expected) < 1e-4);
}

}  // namespace reel::testing
