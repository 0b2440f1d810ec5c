#include "reel/core/interceptor.h"

#include <atomic>

#include "reel/core/dispatch.h"
#include "reel/core/mode.h"
#include "reel/core/tensor_memory.h"
#include "reel/core/variable.h"

namespace reel {
namespace {

constinit std::atomic<uint64_t> next_id = 0;
constinit thread_local Interceptor* innermost = nullptr;

}  // namespace

Interceptor::Interceptor() : id_(next_id.fetch_add(1, std::memory_order_relaxed)) {}

Tensors Interceptor::intercept(const Call& call) { return dispatch(call); }

Tensor Interceptor::read(const Variable& variable) { return variable.value(); }

void Interceptor::write(const Variable& variable, const Tensor& value) { variable.assign(value); }

void Interceptor::create(const Variable& variable, const Tensor& initial) { announce(variable, initial); }

int64_t Interceptor::read_mode(const Mode& mode) { return mode.get(); }

void Interceptor::write_mode(const Mode& mode, int64_t value) { mode.set(value); }

void Interceptor::announce(const Variable& variable, const Tensor& initial) {
  if (any_active()) return Turn()->create(variable, initial);
  require_values("Variable", initial);
}

void Interceptor::announce_constant(const Tensor& result) {
  for (Interceptor* active = innermost; active; active = active->outer_) active->see_constant(result);
}

void Interceptor::announce_end(const Variable& variable) {
  for (Interceptor* active = innermost; active; active = active->outer_) active->forget(variable);
}

// An interceptor that outlives its thread is detached, so that whoever disposes of it deletes it.
struct Interceptor::ThreadEnd {
  ~ThreadEnd() {
    while (innermost) remove_innermost();
  }
};

void Interceptor::attach() {
  thread_local const ThreadEnd thread_end;
  if (standing_.load(std::memory_order_relaxed) != Standing::detached) return;
  standing_.store(Standing::attached, std::memory_order_relaxed);
  outer_ = std::exchange(innermost, this);
}

void Interceptor::detach() {
  Interceptor** link = &innermost;
  while (*link && *link != this) link = &(*link)->outer_;
  if (!*link) return;
  *link = outer_;
  standing_.store(Standing::detached, std::memory_order_release);
}

// This function races with remove_innermost(). Whichever comes second deletes the interceptor.
void Interceptor::dispose(Interceptor* interceptor) {
  interceptor->detach();
  if (interceptor->standing_.exchange(Standing::abandoned) == Standing::detached) delete interceptor;
}

void Interceptor::remove_innermost() {
  Interceptor* const removed = std::exchange(innermost, innermost->outer_);
  if (removed->standing_.exchange(Standing::detached) == Standing::abandoned) delete removed;
}

bool Interceptor::is_cut_off() const {
  if (standing_ != Standing::attached) return false;
  for (const Interceptor* inner = innermost; inner && inner != this; inner = inner->outer_) {
    if (!inner->passes_ops_on()) return true;
  }
  return false;
}

bool Interceptor::any_keeps_ops() {
  const Interceptor* active = innermost;
  while (active && active->passes_ops_on()) active = active->outer_;
  return active != nullptr;
}

bool Interceptor::any_active() {
  if (!innermost) return false;
  return innermost->standing_.load(std::memory_order_relaxed) != Standing::abandoned || any_after_abandoned();
}

[[gnu::noinline]] bool Interceptor::any_after_abandoned() {
  while (innermost && innermost->standing_ == Standing::abandoned) remove_innermost();
  return innermost != nullptr;
}

Interceptor::Turn::Turn() : current_(std::exchange(innermost, innermost->outer_)) {}

// The next interceptor may have left in the meantime.
Interceptor::Turn::~Turn() { current_->outer_ = std::exchange(innermost, current_); }

Interceptor::Bypass::Bypass() : hidden_(std::exchange(innermost, nullptr)) {}

Interceptor::Bypass::~Bypass() { innermost = hidden_; }

}  // namespace reel
