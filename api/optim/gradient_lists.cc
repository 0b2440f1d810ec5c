#include "reel/optim/gradient_lists.h"

#include "reel/sharding/shards.h"

namespace reel::optim {

bool is_frozen(const Variable& parameter) {
  const auto sharded = sharding::find_shard(parameter);
  return parameter.is_frozen() || (sharded && sharded->whole.is_frozen());
}

std::vector<Reach> reaches_of(const Gradients& gradients, const std::vector<Variable>& parameters) {
  std::vector<Reach> reaches = unfrozen(parameters);
  for (size_t i = 0; i < reaches.size(); ++i) {
    if (reaches[i].is_possible()) reaches[i] = Reach::of(gradients[i]).settled();
  }
  return reaches;
}

std::vector<Reach> unfrozen(const std::vector<Variable>& parameters) {
  std::vector<Reach> reaches;
  reaches.reserve(parameters.size());
  for (const Variable& parameter : parameters) reaches.emplace_back(!is_frozen(parameter));
  return reaches;
}

Gradients with_unreached(Gradients kept, const std::vector<Reach>& reaches) {
  Gradients all(reaches.size());
  for (size_t i = 0, next = 0; i < reaches.size(); ++i) {
    if (reaches[i].is_possible()) all[i] = std::move(kept[next++]);
  }
  return all;
}

void change_each(Gradients& gradients, const std::function<Tensor(Tensor)>& change) {
  for (Tensor& gradient : gradients) {
    if (!gradient.defined()) continue;
    const Reach reach = Reach::of(gradient);
    gradient = reach.attach_to(change(std::move(gradient)));
  }
}

}  // namespace reel::optim
