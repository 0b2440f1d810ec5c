// Rechecking: recording a traced function again, to see whether what it captures has changed.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reel/core/holders.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// Decides when to recheck one graph. A captured tensor or Variable counts the handles that leave it, so a replacement
/// is rechecked at the very next call. A C++ number gives no such sign, so rechecks also follow a timetable: calls 2,
/// 4, 8 and so on, and more often once that costs under half a percent of the function's time.
class Recheck {
 public:
  using Clock = std::chrono::steady_clock;

  /// `closure` belongs to the graph in use, and must outlive this object.
  explicit Recheck(const Closure& closure) : closure_(closure) { note_holders(); }

  /// Counts a call, and says whether the function should be recorded before it.
  bool is_due() {
    return ++calls_ >= next_call_ || (!(of_captures_.empty() && of_variables_.empty()) && lost_any_holder());
  }

  /// The positions of the captured tensors and Variables that have lost a handle, and so may have been replaced.
  struct Suspects {
    std::vector<size_t> captures, variables;
  };
  Suspects suspects() const;

  /// If the new recording uses something else in the place of a suspect, says so: "a captured f32[64, 784] was
  /// replaced".
  std::optional<std::string> replaced(const Suspects& suspects, const Closure& again) const;

  /// Notes that the new recording matched the graph, and took `cost`.
  void passed(Clock::duration cost);

  /// Notes how long the replay after that recheck took, and schedules the next recheck from it.
  void replayed(Clock::duration replay);

  /// The number of calls since the graph was last known to be right, not counting the current call.
  int64_t unchecked_calls() const { return std::max<int64_t>(calls_ - checked_call_ - 1, 0); }

 private:
  bool lost_any_holder();
  void note_holders();

  const Closure& closure_;
  std::vector<Holders> of_captures_, of_variables_;
  int64_t calls_ = 1, checked_call_ = 1, next_call_ = 2;
  Clock::time_point checked_at_ = Clock::now();
  std::chrono::duration<double> cost_{}, between_calls_{};
};

/// Describes the first difference between two recordings of one function, such as "multiply now takes 0.01, where it
/// took 0.1". Tensors are compared by their bits, and Variables by identity. Each closure must have one graph.
std::optional<std::string> first_difference(const Closure& before, const Closure& now);

/// Like first_difference, for a recording in which captured tensors or Variables have been replaced. It compares only
/// constants and attributes, and only if the ops and their shapes are unchanged.
std::optional<std::string> difference_beside_replacements(const Closure& before, const Closure& now);

}  // namespace reel::graph
