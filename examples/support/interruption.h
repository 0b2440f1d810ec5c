// Ctrl-C as a request to stop at a good moment.
#pragma once

#include <csignal>
#include <stdexcept>

namespace reel::examples {

/// Thrown after Ctrl-C, once the program has saved its work.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// While it lives, the first SIGINT or SIGTERM is only noted, and a later one ends the program at once.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  bool requested() const;

 private:
  struct sigaction earlier_sigint_{};
  struct sigaction earlier_sigterm_{};
};

}  // namespace reel::examples
