// The NaN guard, which throws at the first op that makes a NaN or an infinity.
// REEL_NAN_GUARD=1 in the environment guards a whole program.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "reel/core/error.h"

#pragma GCC visibility push(default)

namespace reel::debug {

/// What the guard throws. The message also gives the shapes and ranges of the op's inputs, and the call stack.
class NonFinite : public Error {
 public:
  struct Source {
    std::string op;    ///< The forward op, even if the fault was in its gradient.
    bool in_gradient;  ///< Whether the fault was in the op's gradient.
    std::string file;  ///< The user's file that called the op. It is empty for a program compiled without -g.
    int64_t line;      ///< The line in that file, or 0.
  };

  NonFinite(const std::string& message, Source source)
      : Error(message), source_(std::make_shared<const Source>(std::move(source))) {}

  const Source& source() const { return *source_; }

 private:
  std::shared_ptr<const Source> source_;
};

/// While a NanGuard lives, an op on any thread throws NonFinite if its result holds a NaN, or an infinity that none of
/// its inputs held. Gradients and graph functions are checked too. A graph function is traced again for the guard, and
/// runs op by op.
class [[nodiscard]] NanGuard {
 public:
  NanGuard();

  /// While a Pause lives, the ops that this thread calls are not checked. Nor are their gradients, or their replays in
  /// a graph.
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
