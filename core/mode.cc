#include "reel/core/mode.h"

#include "reel/core/interceptor.h"

namespace reel {

// A link in a thread's chain of scopes. Only that thread changes the chain. If a scope ends on another thread, it just
// marks its record as closed.
struct detail::ScopeRecord {
  const void* mode;
  int64_t value;
  int depth;
  ScopeRecord* outer;
  std::atomic<bool> is_open = true;
};

namespace {

using detail::ScopeRecord;

constinit thread_local ScopeRecord* last_record = nullptr;

// Searches the whole chain, since scopes may end in any order.
void drop_closed_records() {
  for (ScopeRecord** link = &last_record; *link;) {
    if ((*link)->is_open) {
      link = &(*link)->outer;
    } else {
      delete std::exchange(*link, (*link)->outer);
    }
  }
}

const ScopeRecord* innermost_record(const Mode& mode) {
  const ScopeRecord* record = last_record;
  while (record && (record->mode != mode.id() || !record->is_open)) record = record->outer;
  return record;
}

}  // namespace

int64_t Mode::get() const {
  if (Interceptor::any_active()) return Interceptor::Turn()->read_mode(*this);
  const ScopeRecord* record = innermost_record(*this);
  return record ? record->value : state_->value.load();
}

void Mode::set(int64_t value) const {
  if (Interceptor::any_active()) return Interceptor::Turn()->write_mode(*this, value);
  state_->value = value;
}

int Mode::scope_depth() const {
  const ScopeRecord* record = innermost_record(*this);
  return record ? record->depth : 0;
}

Mode::Scope::Scope(const Mode& mode, int64_t value) {
  const int depth = open_count() + 1;
  last_record = record_ = new ScopeRecord{mode.id(), value, depth, last_record};
}

Mode::Scope::~Scope() {
  record_->is_open.store(false, std::memory_order_release);
  drop_closed_records();
}

int Mode::Scope::open_count() {
  drop_closed_records();
  return last_record ? last_record->depth : 0;
}

}  // namespace reel
