// Mode: a switch on the host that code branches on, such as a layer's choice between training and evaluation.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#pragma GCC visibility push(default)

namespace reel {

namespace detail {
struct ScopeRecord;
}

/// A handle to a named number. Unlike a plain C++ value, it is not frozen by `trace`: a graph remembers the modes
/// that its body read, and is replayed only while they are the same. Copies refer to the same number.
class Mode {
 public:
  Mode(std::string name, int64_t initial) : state_(std::make_shared<State>(std::move(name), initial)) {}

  // There is no move constructor, so that a handle is never empty.
  Mode(const Mode&) = default;
  Mode& operator=(const Mode&) = default;
  ~Mode() = default;

  int64_t get() const;
  void set(int64_t value) const;

  /// While a Scope lives, get() returns its `value` on the thread that made it, whatever set() has stored.
  class Scope {
   public:
    Scope(const Mode& mode, int64_t value);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    /// How many scopes, of any modes, are open on this thread.
    static int open_count();

   private:
    detail::ScopeRecord* record_;
  };

  /// For the engine: the depth of this thread's innermost Scope for the mode, as open_count() counts, or 0 if it has
  /// none.
  int scope_depth() const;

  const std::string& name() const { return state_->name; }

  /// Two handles have the same id exactly when they refer to the same number.
  const void* id() const { return state_.get(); }

 private:
  struct State {
    State(std::string given_name, int64_t initial) : name(std::move(given_name)), value(initial) {}
    std::string name;
    std::atomic<int64_t> value;
  };
  std::shared_ptr<State> state_;
};

}  // namespace reel

#pragma GCC visibility pop
