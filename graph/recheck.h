// When a traced function is recorded again, to see whether what it captures has changed.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reel/core/holders.h"
#include "reel/graph/tracer.h"

namespace reel::graph {

/// A tensor or a Variable tells when a handle leaves it, so the very next call can look. A C++ number cannot, so there
/// is a timetable too: calls 2, 4, 8 and so on, until half a percent of the function's time pays for more.
class Recheck {
 public:
  using Clock = std::chrono::steady_clock;

  /// `closure` is that of the graph in use, and outlives this object.
  explicit Recheck(const Closure& closure) : closure_(closure) { note_holders(); }

  /// Counts a call, and says whether the function should be recorded before it.
  bool is_due();

  /// The positions of the captured tensors and of the Variables that a handle has left.
  struct Suspects {
    std::vector<size_t> captures, variables;
  };
  Suspects suspects() const;

  /// Such as "a captured f32[64, 784] was replaced", if `again` has something else in the place of a suspect.
  std::optional<std::string> replaced(const Suspects& suspects, const Closure& again) const;

  /// The new recording, which took `cost`, was the same as the graph. And then: the call after it took `replay`.
  void passed(Clock::duration cost);
  void replayed(Clock::duration replay);

  /// The calls since the graph was last known to be right, without the present one.
  int64_t unchecked_calls() const { return std::max<int64_t>(calls_ - checked_call_ - 1, 0); }

 private:
  void note_holders();

  const Closure& closure_;
  std::vector<Holders> of_captures_, of_variables_;
  int64_t calls_ = 1, checked_call_ = 1, next_call_ = 2;
  Clock::time_point checked_at_ = Clock::now();
  std::chrono::duration<double> cost_{}, between_calls_{};
};

}  // namespace reel::graph
