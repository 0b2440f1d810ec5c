#include "reel/distributed/shards/gatherer.h"

#include <algorithm>
#include <optional>

#include "reel/core/dispatch.h"
#include "reel/core/tensor_memory.h"
#include "reel/distributed/shards/exchange.h"
#include "reel/ops/internal/primitives.h"

namespace reel::distributed {
namespace {

// So many bytes of gathered parameters are kept, so that a loop over a small layer does not gather it in each turn.
constexpr size_t most_recent_bytes = 4 << 20;

constinit thread_local int gatherers = 0;

}  // namespace

Gatherer::Gatherer() {
  attach();
  ++gatherers;
}

Gatherer::~Gatherer() { --gatherers; }

bool Gatherer::is_active() { return gatherers > 0; }

Tensor Gatherer::read(const Variable& variable) {
  auto parameter = sharding::find_whole(variable);
  if (!parameter || !parameter->is_released()) return variable.value();
  const auto [entry, is_new] = current_.try_emplace(parameter->shard.id(), recipes_.size());
  if (is_new) recipes_.push_back({.parameter = parameter, .shard = parameter->shard.value()});
  return placeholder(variable.spec(), entry->second);
}

void Gatherer::write(const Variable& variable, const Tensor& value) {
  current_.erase(variable.id());
  variable.assign(with_values(value));
}

void Gatherer::create(const Variable& variable, const Tensor& initial) {
  const Tensor value = with_values(initial);
  if (find_mark(initial) && !is_placeholder(value)) variable.assign(value);
  announce(variable, value);
}

Tensors Gatherer::intercept(const Call& call) {
  const auto is_own = [&](const Tensor* input) { return find_mark(*input).has_value(); };
  if (std::ranges::none_of(call.inputs, is_own)) return dispatch(call);
  if (call.inputs.size() == 1 && (call.op.view || &call.op == &reel::prim::astype)) {
    return {postpone(call, find_mark(call[0]).value_or(0))};
  }
  Tensors inputs;
  for (const Tensor* input : call.inputs) inputs.push_back(with_values(*input));
  return dispatch_all(call.op, inputs, call.attrs);
}

Tensor Gatherer::with_values(const Tensor& x) {
  const std::optional<int64_t> recipe = find_mark(x);
  return recipe ? follow(*recipe) : x;
}

Tensor Gatherer::placeholder(const TensorSpec& spec, size_t recipe) const {
  Tensor result = make_placeholder(spec);
  set_mark(result, static_cast<int64_t>(recipe));
  return result;
}

Tensor Gatherer::postpone(const Call& call, size_t input) {
  TensorSpec spec = call.op.infer(call)[0];
  // Derivative rules look at strides to choose between equal formulas, so a view gets those that it would have.
  if (std::optional<View> view = call.op.view ? call.op.view(call, spec.shape) : std::nullopt) {
    spec.strides = std::move(view->strides);
  }
  recipes_.push_back({.op = &call.op, .attrs = call.attrs, .input = input});
  return placeholder(spec, recipes_.size() - 1);
}

Tensor Gatherer::follow(size_t recipe) {
  std::vector<size_t> chain;
  for (; recipes_[recipe].op; recipe = recipes_[recipe].input) chain.push_back(recipe);
  Tensor value = gathered(recipe);
  for (; !chain.empty(); chain.pop_back()) {
    const Recipe& link = recipes_[chain.back()];
    value = dispatch(*link.op, {&value}, link.attrs)[0];
  }
  return value;
}

Tensor Gatherer::gathered(size_t recipe) {
  const auto found = std::ranges::find(recent_, recipe, &std::pair<size_t, Tensor>::first);
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return found->second;
  }
  const sharding::Parameter& parameter = *recipes_[recipe].parameter;
  const size_t bytes = parameter.whole.spec().bytes();
  for (; !recent_.empty() && recent_bytes_ + bytes > most_recent_bytes; recent_.pop_back()) {
    recent_bytes_ -= recent_.back().second.spec().bytes();
  }
  Tensor value = gather_shards(parameter, recipes_[recipe].shard);
  if (bytes > most_recent_bytes) return value;
  recent_.emplace_front(recipe, value);
  recent_bytes_ += bytes;
  return value;
}

}  // namespace reel::distributed
