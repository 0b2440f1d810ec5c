#include "reel/core/inspection.h"

#include <list>
#include <mutex>
#include <set>

#include "reel/core/plan.h"

namespace reel::inspection {
namespace {

constinit std::atomic<const OpChecker*> active_checker = nullptr;
constinit thread_local const Origin* given_origin = nullptr;
constinit thread_local int unchecked_scopes = 0;

struct Tools {
  void publish() const { may_be_on = !started || checkers > 0 || !wrappers.empty(); }

  std::mutex mutex;
  bool started = false;
  int checkers = 0;
  std::list<KernelWrapper> wrappers;
  std::set<Origin> origins;
};

Tools& tools() {
  static auto* const instance = new Tools;  // Never destroyed, so that it works at exit.
  return *instance;
}

void change_tools(const auto& change) {
  const std::scoped_lock lock(tools().mutex);
  change(tools());
  tools().publish();
}

void start_once() {
  [[maybe_unused]] static const bool done = [] {
    start_from_environment();
    change_tools([](Tools& all) { all.started = true; });
    return true;
  }();
}

// Calls `undo` when its last copy is destroyed.
std::shared_ptr<const void> until_destroyed(const auto& undo) {
  return {&tools(), [undo](const void* /*tools*/) { change_tools(undo); }};
}

const Origin* interned(Origin origin) {
  const std::scoped_lock lock(tools().mutex);
  return &*tools().origins.insert(std::move(origin)).first;
}

}  // namespace

std::shared_ptr<const void> switch_on(const OpChecker& checker) {
  change_tools([&](Tools& all) {
    ++all.checkers;
    active_checker = &checker;
  });
  return until_destroyed([](Tools& all) {
    if (--all.checkers == 0) active_checker = nullptr;
  });
}

std::shared_ptr<const void> switch_on(KernelWrapper wrapper) {
  std::list<KernelWrapper>::iterator place;
  change_tools([&](Tools& all) { place = all.wrappers.insert(all.wrappers.end(), std::move(wrapper)); });
  invalidate_plans();
  return until_destroyed([place](Tools& all) {
    all.wrappers.erase(place);
    invalidate_plans();
  });
}

const OpChecker* op_checker() {
  if (!may_be_on.load(std::memory_order_relaxed)) return nullptr;
  start_once();
  return active_checker;
}

bool wraps_kernels() {
  if (!may_be_on.load(std::memory_order_relaxed)) return false;
  start_once();
  const std::scoped_lock lock(tools().mutex);
  return !tools().wrappers.empty();
}

void wrap(Kernel& kernel, const KernelRequest& request) {
  if (!kernel.run || !wraps_kernels()) return;
  const std::scoped_lock lock(tools().mutex);
  for (const KernelWrapper& wrapper : tools().wrappers) wrapper(kernel, request);
}

const Origin* current_origin() {
  const OpChecker* active = op_checker();
  if (!active) return nullptr;
  Origin origin = given_origin ? *given_origin : Origin{active->capture_stack()};
  origin.unchecked = Unchecked::is_active();
  return interned(std::move(origin));
}

const Origin* gradient_origin(const Origin& forward, const Op& op) {
  return forward.differentiated ? &forward : interned({forward.stack, &op, forward.unchecked});
}

OriginScope::OriginScope(const Origin* origin) : outer_(std::exchange(given_origin, origin ? origin : given_origin)) {}

OriginScope::~OriginScope() { given_origin = outer_; }

Unchecked::Unchecked() { ++unchecked_scopes; }

Unchecked::~Unchecked() { --unchecked_scopes; }

bool Unchecked::is_active() { return unchecked_scopes > 0 || (given_origin && given_origin->unchecked); }

}  // namespace reel::inspection
