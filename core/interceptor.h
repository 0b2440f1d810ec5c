// Interceptor: how the gradient tape, forward mode, vmap and the tracer take part in ops.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "reel/core/mode.h"
#include "reel/core/op.h"
#include "reel/core/variable.h"

namespace reel {

/// Sees every op and every use of a Variable on its thread, from attach() until detach() or its destruction. Destroy
/// it on the same thread, or else through dispose(). While one of its methods runs, the interceptor and all that were
/// attached after it are switched off. So a method passes an op on to the next interceptor by dispatching it again.
class Interceptor {
 public:
  Interceptor();
  Interceptor(const Interceptor&) = delete;
  Interceptor& operator=(const Interceptor&) = delete;
  virtual ~Interceptor() { detach(); }

  /// Each of these must return new tensors, as the dispatcher does. The defaults only pass the work on.
  /// An interceptor that keeps an input takes it out of the call's `donated` before it passes the call on.
  virtual Tensors intercept(const Call& call);
  virtual Tensor read(const Variable& variable);
  virtual void write(const Variable& variable, const Tensor& value);

  /// Called when a Variable has been constructed.
  virtual void create(const Variable& variable, const Tensor& initial);

  /// Called when a Mode is read or written.
  virtual int64_t read_mode(const Mode& mode);
  virtual void write_mode(const Mode& mode, int64_t value);

  /// Makes this the innermost interceptor of the calling thread.
  void attach();

  /// Removes this interceptor from the chain, wherever it stands in it.
  void detach();

  /// Deletes an interceptor that `new` made, from any thread. If it is attached to another thread, it sees no further
  /// op, and that thread deletes it.
  static void dispose(Interceptor* interceptor);

  static bool any_active();

  /// False for an interceptor that keeps ops to itself, as the tracer and vmap do.
  virtual bool passes_ops_on() const { return true; }

  /// Whether an interceptor that keeps ops to itself is attached inside this one.
  bool is_cut_off() const;

  /// Whether any active interceptor keeps ops to itself, so that tensors may be placeholders.
  static bool any_keeps_ops();

  /// The innermost interceptor's turn: for this object's lifetime, ops go to the ones outside it.
  class Turn {
   public:
    Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();
    Interceptor* operator->() const { return current_; }

   private:
    Interceptor* current_;
  };

  /// For this object's lifetime, the interceptors that are now attached see nothing.
  class Bypass {
   public:
    Bypass();
    Bypass(const Bypass&) = delete;
    Bypass& operator=(const Bypass&) = delete;
    ~Bypass();

   private:
    Interceptor* hidden_;
  };

  /// Calls `create` on the innermost interceptor, if there is one.
  static void announce(const Variable& variable, const Tensor& initial);

  /// Tells all active interceptors of a result that no op made, such as a literal, or a constant that a branch gives.
  static void announce_constant(const Tensor& result);

  /// Makes all active interceptors let go of a Variable that nothing will use again.
  static void announce_end(const Variable& variable);

 protected:
  /// Called by announce_constant and announce_end, which visit every interceptor themselves.
  virtual void see_constant(const Tensor& /*result*/) {}
  virtual void forget(const Variable& /*variable*/) {}

  /// Stores a number on a result that has not yet been returned, so that find_mark needs no table to look it up.
  void set_mark(const Tensor& result, int64_t value) const { result.node().marks.push_back({id_, value}); }
  std::optional<int64_t> find_mark(const Tensor& tensor) const {
    for (const detail::Mark& mark : tensor.node().marks) {
      if (mark.interceptor == id_) return mark.value;
    }
    return std::nullopt;
  }

 private:
  enum class Standing : uint8_t { detached, attached, abandoned };
  struct ThreadEnd;

  static void remove_innermost();
  static bool any_after_abandoned();

  uint64_t id_;  // Never reused, so a mark that outlives its interceptor means nothing.
  Interceptor* outer_ = nullptr;
  std::atomic<Standing> standing_ = Standing::detached;
};

}  // namespace reel
