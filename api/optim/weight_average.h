// A running average of a model's weights, which often predicts better than the latest weights.
//
//   const optim::WeightAverage average(model.parameters(), {.decay = 0.999});
//   optimizer.add_step_hook([=] { average.update(); });
//   ...
//   { const auto averaged = average.swap_in(); evaluate(model); }
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/core/mode.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel::optim {

struct WeightAverageOptions {
  /// The decay of an exponential moving average (EMA). Without a decay, all updates weigh the same (SWA).
  std::optional<double> decay = {};
};

/// PyTorch's AveragedModel, for floating-point Variables on one device. f16 and bf16 weights are averaged in f32.
class WeightAverage {
 public:
  explicit WeightAverage(std::vector<Variable> weights, const WeightAverageOptions& options = {});

  /// Adds the current weights to the average. The average starts as a copy of the weights, which the first update
  /// replaces.
  void update() const;
  int64_t update_count() const;

  /// Overwrites the weights with their averages.
  void copy_to_weights() const;

  /// While a Swap lives, the weights hold their averages. Its destructor restores their own values. Calling `update`
  /// meanwhile is an error, since that would average the averages.
  class [[nodiscard]] Swap {
   public:
    explicit Swap(const WeightAverage& average);
    Swap(const Swap&) = delete;
    Swap& operator=(const Swap&) = delete;
    ~Swap();

   private:
    std::vector<Variable> weights_;
    std::vector<Tensor> values_;
    Mode swapped_;
    int64_t was_swapped_;
  };
  Swap swap_in() const { return Swap(*this); }

  /// The Variables that a checkpoint saves: "n_averaged", "average.0" and so on.
  NamedVariables state() const;

 private:
  void follow_weights() const;

  WeightAverageOptions options_;
  std::vector<Variable> weights_;
  std::vector<Variable> averages_;
  Variable count_;
  Mode swapped_{"the average is swapped in", 0};
};

}  // namespace reel::optim

#pragma GCC visibility pop
