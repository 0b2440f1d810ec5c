// A small model and its data. A test trains it on the ranks, and each rank also trains a copy alone on whole batches.
#pragma once

#include <functional>
#include <vector>

#include "reel/distributed/distributed.h"
#include "reel/reel.h"
#include "tests/support/expect.h"

namespace reel::distributed {

inline constexpr testing::Tolerance rounding{.absolute = 2e-5};

inline nn::Sequential make_model(int seed) {
  random::seed(seed);
  return nn::Sequential(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 8), nn::Tanh(), nn::Linear(8, 3));
}

inline Tensor inputs() { return sin(reshape(arange(96.0), {24, 4})); }
inline Tensor labels() { return arange(24) % 3; }

/// The losses of three epochs.
inline Tensor train(const std::function<Tensor(const Tensor&)>& model, optim::Optimizer& optimizer,
                    const data::Shard& part, bool traced) {
  const data::Loader batches({inputs(), labels()}, {.batch_size = 12, .seed = 5, .shard = part});
  std::function step = [&](const Tensor& x, const Tensor& y) {
    return optimizer.minimize([&] { return nn::cross_entropy(model(x), y); });
  };
  if (traced) step = trace(step);
  std::vector<Tensor> losses;
  while (batches.epoch() < 3) {
    for (auto [x, y] : batches) losses.push_back(step(x, y));
  }
  return stack(losses);
}

/// All ranks have the same bits.
inline void expect_shared(const Tensor& x) { testing::expect_equal(x, broadcast(x)); }

/// The whole values of a model, however it is sharded.
inline StateDict weights_of(const nn::Module& model) {
  return with_gathered_parameters([&] { return model.state_dict(); });
}

inline void expect_same_weights(const nn::Module& model, const nn::Module& reference,
                                testing::Tolerance tolerance = rounding) {
  const StateDict expected = weights_of(reference);
  for (const auto& [name, value] : weights_of(model)) {
    testing::expect_close(value, expected.at(name), tolerance);
    expect_shared(value);
  }
}

}  // namespace reel::distributed
