// A time limit for a call that blocks, and that cannot be cancelled.
#pragma once

#include <string_view>

namespace reel::distributed {

/// If it lives for longer than `seconds`, another thread prints that the process has waited so long for `what`, and
/// ends the process with status 1. The launcher then ends the job. `what` must outlive this object.
class TimeLimit {
 public:
  TimeLimit(double seconds, std::string_view what);
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;
  ~TimeLimit();

 private:
  class Watch;

  double seconds_, end_;
  std::string_view what_;
};

}  // namespace reel::distributed
