// Each thread's cache of plans. It evicts the least recently used ones when it outgrows a limit on its memory.

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <vector>

#include "reel/core/plan.h"

namespace reel {
namespace {

constexpr size_t footprint_limit = size_t{64} << 20;
constexpr size_t entry_footprint = size_t{8} << 10;  // Generous, which also keeps the buckets short.
constexpr size_t bucket_count = 4096;

constinit std::atomic<uint64_t> current_generation = 0;

uint64_t hash_of(const Call& call) {
  auto hash = reinterpret_cast<uint64_t>(&call.op);
  for (const Tensor* input : call.inputs) hash = hash_combine(hash, input->node().spec_hash);
  for (const int64_t word : call.attrs) hash = hash_combine(hash, static_cast<uint64_t>(word));
  return hash;
}

struct Entry {
  struct Input {
    uint64_t hash;
    TensorSpec spec;
  };

  bool matches(const Call& call) const {
    if (op != &call.op || inputs.size() != call.inputs.size() || attrs != call.attrs) return false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const detail::TensorNode& given = call[i].node();
      const bool exact = given.spec_hash % 2 == 1;
      if (inputs[i].hash != given.spec_hash || (!exact && inputs[i].spec != given.spec)) return false;
    }
    return true;
  }
  size_t footprint() const { return entry_footprint + inputs.size() * sizeof(Input) + plan.kernel.footprint; }

  uint64_t hash;
  const Op* op;
  Attrs attrs;
  InlineVector<Input, 2> inputs;
  Plan plan;
  uint64_t last_used = 0;
  Entry* next_in_bucket = nullptr;
};

class PlanCache {
 public:
  const Plan& get(const Call& call) {
    if (const uint64_t generation = plan_generation(); generation != generation_) {
      generation_ = generation;
      shrink_to(0);
    }
    const uint64_t hash = hash_of(call);
    Entry* entry = buckets_[hash % bucket_count];
    while (entry && !(entry->hash == hash && entry->matches(call))) entry = entry->next_in_bucket;
    if (!entry) entry = &add(call, hash);
    entry->last_used = ++clock_;
    return entry->plan;
  }

 private:
  [[gnu::noinline]] Entry& add(const Call& call, uint64_t hash) {
    auto entry = std::make_unique<Entry>(Entry{hash, &call.op, call.attrs, {}, make_plan(call)});
    for (const Tensor* input : call.inputs) entry->inputs.push_back({input->node().spec_hash, input->spec()});
    // Evicting a quarter at a time spreads the cost of the sort.
    if (footprint_ > footprint_limit) shrink_to(footprint_limit / 4 * 3);
    entries_.push_back(std::move(entry));
    footprint_ += entries_.back()->footprint();
    return link(*entries_.back());
  }

  Entry& link(Entry& entry) {
    entry.next_in_bucket = std::exchange(buckets_[entry.hash % bucket_count], &entry);
    return entry;
  }

  // Drops the least recently used plans.
  [[gnu::noinline]] void shrink_to(size_t footprint) {
    std::ranges::sort(entries_, std::ranges::greater(), [](const auto& entry) { return entry->last_used; });
    for (; footprint_ > footprint; entries_.pop_back()) footprint_ -= entries_.back()->footprint();
    buckets_.fill(nullptr);
    for (const auto& entry : entries_) link(*entry);
  }

  std::array<Entry*, bucket_count> buckets_ = {};
  std::vector<std::unique_ptr<Entry>> entries_;
  size_t footprint_ = 0;
  uint64_t clock_ = 0;
  uint64_t generation_ = 0;
};

// Plain values, so that they can still be read after the thread's destructors have run.
constinit thread_local PlanCache* cache = nullptr;
constinit thread_local bool cache_was_opened = false;

struct CacheLifetime {
  CacheLifetime() { cache = new PlanCache; }
  ~CacheLifetime() { delete std::exchange(cache, nullptr); }
};

[[gnu::noinline]] bool open_cache() {
  if (cache_was_opened) return false;
  thread_local const CacheLifetime lifetime;
  cache_was_opened = true;
  return true;
}

}  // namespace

const Plan* cached_plan(const Call& call) {
  return !call.attrs.has_object() && (cache || open_cache()) ? &cache->get(call) : nullptr;
}

uint64_t plan_generation() { return current_generation.load(std::memory_order_acquire); }

void invalidate_plans() { current_generation.fetch_add(1, std::memory_order_release); }

}  // namespace reel
