// Stopping at the op that makes a NaN or an infinity. REEL_NAN_GUARD=1 in the environment guards a whole program.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "reel/core/error.h"

#pragma GCC visibility push(default)

namespace reel::debug {

/// What the guard throws. Its message also gives the shapes and the ranges of the op's inputs, and the line's callers.
class NonFinite : public Error {
 public:
  struct Source {
    std::string op;    ///< The forward op, also if it was its gradient that failed.
    bool in_gradient;  ///< Whether it was.
    std::string file;  ///< The user's line that called it. They are empty and 0 for a program compiled without -g.
    int64_t line;
  };

  NonFinite(const std::string& message, Source source)
      : Error(message), source_(std::make_shared<const Source>(std::move(source))) {}

  const Source& source() const { return *source_; }

 private:
  std::shared_ptr<const Source> source_;
};

/// While one lives, an op on any thread throws NonFinite if its result holds a NaN, or an infinity that none of its
/// inputs held. That covers gradients and graph functions, which are traced again for it and run op by op.
class [[nodiscard]] NanGuard {
 public:
  NanGuard();

  /// While one lives, the ops that this thread calls are let pass: now, in their gradients, and in a graph.
  class [[nodiscard]] Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    std::shared_ptr<const void> scope_;
  };

 private:
  std::shared_ptr<const void> switched_on_;
};

}  // namespace reel::debug

#pragma GCC visibility pop
