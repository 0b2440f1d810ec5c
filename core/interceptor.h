// Interceptors: the way that every feature that is not a kernel, such as the gradient tape, takes part in ops.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "reel/core/op.h"

namespace reel {

class Mode;
class Variable;

/// Sees every op and every use of a Variable on its thread, from attach() until detach() or its destruction, which
/// must be on the same thread or through dispose(). While one of its methods runs, it and the interceptors attached
/// after it are switched off, so the method passes the work on simply by doing it again.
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

  /// A Variable has just been constructed; and a Mode is read or written.
  virtual void create(const Variable& variable, const Tensor& initial);
  virtual int64_t read_mode(const Mode& mode);
  virtual void write_mode(const Mode& mode, int64_t value);

  /// Becomes the innermost interceptor of this thread; and leaves, from any place in the chain.
  void attach();
  void detach();

  /// Deletes an interceptor that `new` made, from any thread. One that is attached to another thread sees no further
  /// op, and is deleted there.
  static void dispose(Interceptor* interceptor);

  static bool any_active();

  /// False for one that keeps ops to itself, as a tracer and vmap do; and whether such a one is attached inside this
  /// one.
  virtual bool passes_ops_on() const { return true; }
  bool is_cut_off() const;

  /// Whether such a one is active, so that tensors may be placeholders.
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
  /// What the two functions above call. These pass nothing on.
  virtual void see_constant(const Tensor& /*result*/) {}
  virtual void forget(const Variable& /*variable*/) {}

  /// Attaches a number to a result that has not yet been returned; and finds it again, with no table to search.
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
