// Running a loop on the OpenMP pool, which Reel shares with oneDNN.
#pragma once

#include <cstdint>

namespace reel::cpu {

/// The fewest elements that are worth waking a thread for, in an op that costs about as much as a copy.
inline constexpr int64_t element_grain = 16384;

/// element_grain as a number of tasks, each of which has `elements` elements.
constexpr int64_t grain_for(int64_t elements) {
  return elements > 0 ? (element_grain + elements - 1) / elements : element_grain;
}

/// Returns thread_count(), limited to what OpenMP will grant. It is 1 inside a parallel region of the host program, and
/// in a child that was forked from a process with threads.
int usable_threads();

void run_in_parallel(int64_t count, int64_t grain, void (*run)(const void* body, int64_t begin, int64_t end),
                     const void* body);

/// Calls `body(begin, end)`, which must not throw, on ranges that cover [0, count). Each thread gets at least `grain`,
/// so a short loop stays on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count < 2 * grain) return body(int64_t{0}, count);
  const auto run = [](const void* erased, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(erased))(begin, end);
  };
  run_in_parallel(count, grain, run, &body);
}

/// While it lives, OpenMP regions that the calling thread opens have exactly usable_threads() threads.
class ThreadScope {
 public:
  ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

 private:
  int host_threads_, host_dynamic_;
};

}  // namespace reel::cpu
