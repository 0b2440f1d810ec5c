#include "examples/support/interruption.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <string_view>
#include <tuple>

namespace reel::examples {
namespace {

// `timeout` and some launchers signal both a process and its group. That is one request.
constexpr int64_t echo_milliseconds = 200;

constexpr int64_t never = -1;
constinit std::atomic<int64_t> requested_at = never;

void on_signal(int number) {
  const int earlier_errno = errno;
  timespec clock{};
  clock_gettime(CLOCK_MONOTONIC, &clock);
  const int64_t now = clock.tv_sec * 1000 + clock.tv_nsec / 1'000'000;
  if (int64_t first = never; requested_at.compare_exchange_strong(first, now)) {
    constexpr std::string_view note = "\nStopping after this step. Press Ctrl-C again to end at once.\n";
    if (isatty(STDERR_FILENO) != 0) std::ignore = write(STDERR_FILENO, note.data(), note.size());
  } else if (now - first > echo_milliseconds) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  errno = earlier_errno;
}

}  // namespace

Interruption::Interruption() {
  requested_at = never;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_sigint_);
  sigaction(SIGTERM, &action, &earlier_sigterm_);
}

Interruption::~Interruption() {
  if (requested()) return;  // The program is exiting, and a repeated signal must not kill it.
  sigaction(SIGINT, &earlier_sigint_, nullptr);
  sigaction(SIGTERM, &earlier_sigterm_, nullptr);
}

bool Interruption::requested() const { return requested_at != never; }

}  // namespace reel::examples
