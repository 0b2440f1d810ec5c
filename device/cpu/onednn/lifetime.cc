#include "reel/device/cpu/onednn/lifetime.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>
#include <set>
#include <string>
#include <utility>

namespace reel::cpu::onednn {
namespace {

constinit std::atomic<bool> alive = true;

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
  if (is_new && std::atexit([] { alive = false; }) != 0) {
    seen->implementations.erase(entry);
    throw std::bad_alloc();
  }
}

bool is_alive() { return alive; }

}  // namespace reel::cpu::onednn
