#include "reel/sharding/shards.h"

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "reel/core/tensor_memory.h"
#include "reel/core/variable_lock.h"
#include "reel/ops/view.h"

namespace reel::sharding {
namespace {

// Spares a program without shards the lock.
constinit std::atomic<int64_t> parameters_added = 0;

// The records hold their Variables, so that no other Variable can take over an id.
struct Records {
  static Records& get() {
    static auto* const records = new Records;
    return *records;
  }

  std::mutex mutex;
  std::unordered_map<const void*, std::shared_ptr<const Parameter>> parameters;  // Under both Variables' ids.
  std::unordered_map<const void*, std::pair<Variable, Layout>> states;
};

std::shared_ptr<const Parameter> find_parameter(const Variable& variable, Variable Parameter::* role) {
  if (parameters_added == 0) return nullptr;
  Records& records = Records::get();
  const std::scoped_lock lock(records.mutex);
  const auto found = records.parameters.find(variable.id());
  const bool has_role = found != records.parameters.end() && (*found->second.*role).id() == variable.id();
  return has_role ? found->second : nullptr;
}

}  // namespace

Tensor Layout::shard_of(const Tensor& whole) const { return reshape(whole, {split.size})[Slice(begin(), end())]; }

void Parameter::release() const {
  Tensor elsewhere = make_placeholder(whole.spec());
  elsewhere.node().borrowed = true;  // This tells the Variable to refuse reads and writes.
  VariableLock({&whole, 1}).replace(0, std::move(elsewhere));
  released.set(1);
}

void Parameter::give_back(const Tensor& value) const {
  VariableLock({&whole, 1}).replace(0, Variable(value, {.trainable = false}).value());
  released.set(0);
}

std::shared_ptr<const Parameter> add_parameter(const Variable& whole, int rank, int ranks) {
  const Layout layout{whole.shape(), {whole.size(), ranks}, rank};
  const Variable shard = Variable::without_value({layout.split.length(rank)}, whole.dtype(), whole.device(),
                                                 {.trainable = whole.trainable()});
  auto parameter = std::make_shared<const Parameter>(parameters_added++, whole, shard, layout);
  Records& records = Records::get();
  const std::scoped_lock lock(records.mutex);
  return records.parameters[whole.id()] = records.parameters[shard.id()] = std::move(parameter);
}

std::shared_ptr<const Parameter> find_whole(const Variable& variable) {
  return find_parameter(variable, &Parameter::whole);
}

std::shared_ptr<const Parameter> find_shard(const Variable& variable) {
  return find_parameter(variable, &Parameter::shard);
}

void add_state(const Variable& state, const Variable& like) {
  const auto parameter = find_shard(like);
  if (!parameter) return;
  Records& records = Records::get();
  const std::scoped_lock lock(records.mutex);
  records.states.try_emplace(state.id(), state, parameter->layout);
}

std::optional<Sharded> find(const Variable& variable) {
  if (parameters_added == 0) return std::nullopt;
  if (const auto parameter = find_whole(variable)) {
    return Sharded{parameter->layout, parameter->is_released() ? std::optional(parameter->shard) : std::nullopt};
  }
  if (const auto parameter = find_shard(variable)) return Sharded{parameter->layout, variable};
  Records& records = Records::get();
  const std::scoped_lock lock(records.mutex);
  const auto found = records.states.find(variable.id());
  if (found == records.states.end()) return std::nullopt;
  return Sharded{found->second.second, variable};
}

bool any_released() {
  if (parameters_added == 0) return false;
  Records& records = Records::get();
  const std::scoped_lock lock(records.mutex);
  return std::ranges::any_of(records.parameters, [](const auto& entry) { return entry.second->is_released(); });
}

void forget_unused() {
  Records& records = Records::get();
  const std::scoped_lock lock(records.mutex);
  std::erase_if(records.states, [](const auto& entry) { return entry.second.first.is_last_handle(); });
  std::erase_if(records.parameters, [](const auto& entry) {
    return entry.second->whole.is_last_handle() && entry.second->shard.is_last_handle();
  });
}

}  // namespace reel::sharding
