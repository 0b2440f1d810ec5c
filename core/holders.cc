#include "reel/core/holders.h"

namespace reel {
namespace {

constinit thread_local int uncounted_scopes = 0;
constinit std::atomic<uint64_t> any_departures = 0;

}  // namespace

Holders::Holders(const Tensor& tensor)
    : count_(tensor.node().references.load(std::memory_order_relaxed)),
      departures_(tensor.node().departures.load(std::memory_order_relaxed)) {
  if (departures_ == 0) departures_ = ++tensor.node().departures;
}

void Holders::note_departure_of_any() {
  if (!Uncounted::is_active()) any_departures.fetch_add(1, std::memory_order_relaxed);
}

uint64_t Holders::departures_of_any() { return any_departures.load(std::memory_order_relaxed); }

Holders::Uncounted::Uncounted() { ++uncounted_scopes; }

Holders::Uncounted::~Uncounted() { --uncounted_scopes; }

bool Holders::Uncounted::is_active() { return uncounted_scopes > 0; }

void detail::TensorNode::count_departure() noexcept {
  if (!Holders::Uncounted::is_active()) departures.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace reel
