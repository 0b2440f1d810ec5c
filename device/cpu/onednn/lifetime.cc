#include "reel/device/cpu/onednn/lifetime.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>
#include <set>
#include <string>
#include <utility>

#include "reel/core/plan.h"

namespace reel::cpu::onednn {
namespace {

constinit std::atomic<bool> alive = true;

// Plans and graphs are then made again, with the kernels that need no oneDNN.
void shut_down() {
  if (alive.exchange(false)) invalidate_plans();
}

struct Seen {
  std::mutex mutex;
  std::set<std::pair<dnnl::primitive::kind, std::string>> implementations;
};

}  // namespace

void watch_for_exit(const dnnl::primitive_desc_base& description) {
  static auto* const seen = new Seen;  // Never destroyed, so that it works at exit.
  const std::scoped_lock lock(seen->mutex);
  const auto [entry, is_new] = seen->implementations.emplace(description.get_kind(), description.impl_info_str());
  // Handlers and destructors run from the newest to the oldest.
  if (is_new && std::atexit(shut_down) != 0) {
    seen->implementations.erase(entry);
    throw std::bad_alloc();
  }
}

bool is_alive() { return alive; }

}  // namespace reel::cpu::onednn
