#include "reel/distributed/transport/time_limit.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "reel/core/backend.h"
#include "reel/core/fail.h"

namespace reel::distributed {

// The thread that watches all limits. It is woken only for a limit that ends before it would wake anyway, so a limit
// costs an exchange no system call.
class TimeLimit::Watch {
 public:
  static Watch& get() {
    static auto* const watch = new Watch;
    return *watch;
  }

  void add(const TimeLimit& limit) {
    const std::scoped_lock lock(mutex_);
    limits_.push_back(&limit);
    if (limit.end_ < wakes_at_) added_.notify_one();
  }

  void remove(const TimeLimit& limit) {
    const std::scoped_lock lock(mutex_);
    std::erase(limits_, &limit);
  }

 private:
  static constexpr double longest_sleep = 60;

  Watch() {
    std::thread([this] { watch(); }).detach();
  }

  [[noreturn]] void watch() {
    for (std::unique_lock lock(mutex_);;) {
      const double now = seconds_now();
      wakes_at_ = now + longest_sleep;
      for (const TimeLimit* limit : limits_) {
        if (limit->end_ <= now) give_up(*limit);
        wakes_at_ = std::min(wakes_at_, limit->end_);
      }
      added_.wait_for(lock, std::chrono::duration<double>(wakes_at_ - now));
    }
  }

  // `exit` would run destructors while the other threads go on.
  [[noreturn]] static void give_up(const TimeLimit& limit) {
    const std::string text = message(
        "distributed: this rank has waited {} s for {}, and ends the job. A rank may hang, or a link may be down. If "
        "it may take so long, raise the timeout in distributed::init\n",
        limit.seconds_, limit.what_);
    if (ftrylockfile(stdout) == 0) std::fflush(stdout);
    std::ignore = write(STDERR_FILENO, text.data(), text.size());
    std::_Exit(EXIT_FAILURE);
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::vector<const TimeLimit*> limits_;
  double wakes_at_ = 0;
};

TimeLimit::TimeLimit(double seconds, std::string_view what)
    : seconds_(seconds), end_(seconds_now() + seconds), what_(what) {
  Watch::get().add(*this);
}

TimeLimit::~TimeLimit() { Watch::get().remove(*this); }

}  // namespace reel::distributed
