#include "reel/optim/weight_average.h"

#include <cmath>

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/sharding/shards.h"

namespace reel::optim {
namespace {

// A model reads a shard only if the parameter has no value of its own.
void require_in_use(const Variable& weight) {
  if (const auto sharded = sharding::find_shard(weight); sharded && !sharded->is_released()) {
    fail("WeightAverage: shards can be averaged only with Sharding::parameters; otherwise pass model.parameters()");
  }
}

}  // namespace

WeightAverage::WeightAverage(std::vector<Variable> weights, const WeightAverageOptions& options)
    : options_(options),
      weights_(std::move(weights)),
      count_(tensor(0, DType::i64, weights_.empty() ? Device::cpu() : weights_[0].device())) {
  if (weights_.empty()) fail("WeightAverage: there are no weights; does the model name them in parts()?");
  if (const double decay = options.decay.value_or(0); std::isnan(decay) || decay < 0 || decay > 1) {
    fail("WeightAverage: decay is {}, but must be from 0 to 1", decay);
  }
  for (const Variable& weight : weights_) {
    if (!is_floating(weight.dtype())) {
      fail("WeightAverage: weight {} ({}) is not floating-point", averages_.size(), weight.spec());
    }
    require_in_use(weight);
    averages_.emplace_back(weight.value().astype(compute_dtype(weight.dtype())), VariableOptions{.trainable = false});
    sharding::add_state(averages_.back(), weight);
  }
}

void WeightAverage::update() const {
  if (swapped_.get() != 0) {
    fail("WeightAverage: cannot update while the averages are swapped in; end the scope of swap_in() before training");
  }
  follow_weights();
  const Tensor count = count_ + 1;
  const Tensor is_first = count == 1;
  const Tensor share =
      options_.decay ? tensor(1 - *options_.decay, DType::f64, count.device()) : 1 / count.astype(DType::f64);
  const inspection::Unchecked
      unchecked;  // A constant infinity, as in a mask, minus its average is NaN, which is discarded.
  for (size_t i = 0; i < weights_.size(); ++i) {
    const Variable& average = averages_[i];
    const Tensor weight = weights_[i].value().astype(average.dtype());
    const Tensor takes_weight = logical_or(is_first, weight == average);
    average.assign(where(takes_weight, weight, (weight - average) * share.astype(average.dtype()) + average));
  }
  count_.assign(count);
}

void WeightAverage::follow_weights() const {
  const Device device = weights_[0].device();
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (weights_[i].device() != device) {
      fail("WeightAverage: weight {} is on {}, but the first is on {}", i, weights_[i].device(), device);
    }
  }
  const Interceptor::Bypass bypass;  // The move happens once, and is no part of a step that is being traced.
  for (const Variable& average : averages_) average.move_to(device);
  count_.move_to(device);
}

int64_t WeightAverage::update_count() const { return count_.value().item<int64_t>(); }

void WeightAverage::copy_to_weights() const {
  follow_weights();
  for (const Variable& weight : weights_) require_in_use(weight);
  // Every conversion comes before the first write, so that a lack of memory changes nothing.
  std::vector<Tensor> values(weights_.size());
  for (size_t i = 0; i < weights_.size(); ++i) values[i] = averages_[i].value().astype(weights_[i].dtype());
  for (size_t i = 0; i < weights_.size(); ++i) weights_[i].assign(values[i]);
}

WeightAverage::Swap::Swap(const WeightAverage& average)
    : weights_(average.weights_),
      values_(weights_.begin(), weights_.end()),
      swapped_(average.swapped_),
      was_swapped_(swapped_.get()) {
  average.copy_to_weights();
  swapped_.set(1);
}

WeightAverage::Swap::~Swap() {
  swapped_.set(was_swapped_);
  for (size_t i = 0; i < weights_.size(); ++i) weights_[i].assign(values_[i].to(weights_[i].device()));
}

NamedVariables WeightAverage::state() const {
  NamedVariables state{{"n_averaged", count_}};
  for (size_t i = 0; i < averages_.size(); ++i) state.emplace_back(message("average.{}", i), averages_[i]);
  return state;
}

}  // namespace reel::optim
