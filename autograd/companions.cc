#include "reel/autograd/companions.h"

#include <atomic>

namespace reel {

struct detail::Companion {
  uint64_t owner;
  Tensor tensor;
  std::shared_ptr<Companion> next;  // The same tensor's companion from another interceptor.
};

namespace {

constexpr uint64_t no_owner = 0;

const std::shared_ptr<detail::Companion>& attach_for(uint64_t owner, const Tensor& result, Tensor companion) {
  auto& first = result.node().companions;
  return first = std::make_shared<detail::Companion>(detail::Companion{owner, std::move(companion), first});
}

const Tensor* find_for(uint64_t owner, const Tensor& tensor) {
  for (const detail::Companion* at = tensor.node().companions.get(); at; at = at->next.get()) {
    if (at->owner == owner) return &at->tensor;
  }
  return nullptr;
}

}  // namespace

Companions::Companions() {
  static constinit std::atomic<uint64_t> next_id = no_owner + 1;
  id_ = next_id.fetch_add(1, std::memory_order_relaxed);
}

Companions::~Companions() {
  for (const auto& given : given_) {
    if (const auto companion = given.lock()) companion->tensor = {};
  }
}

void Companions::attach(const Tensor& result, Tensor companion) {
  if (given_.size() == given_.capacity()) {
    std::erase_if(given_, [](const auto& given) { return given.expired(); });
    given_.reserve(2 * given_.size() + 64);
  }
  given_.push_back(attach_for(id_, result, std::move(companion)));
}

Tensor Companions::find(const Tensor& tensor) const {
  const Tensor* companion = find_for(id_, tensor);
  return companion ? *companion : Tensor();
}

void attach_lasting_companion(const Tensor& result, Tensor companion) {
  attach_for(no_owner, result, std::move(companion));
}

const Tensor* find_lasting_companion(const Tensor& tensor) { return find_for(no_owner, tensor); }

}  // namespace reel
