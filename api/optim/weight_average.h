// A running average of a model's weights, which often does better than the last ones.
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
  /// The share of the average that an update keeps (EMA). Without it, all updates weigh the same (SWA).
  std::optional<double> decay = {};
};

/// PyTorch's AveragedModel, for floating-point Variables on one device. The averages of f16 and bf16 ones are f32.
class WeightAverage {
 public:
  explicit WeightAverage(std::vector<Variable> weights, const WeightAverageOptions& options = {});

  /// Takes in the present weights. The first update replaces the average, which starts as the weights did.
  void update() const;
  int64_t update_count() const;

  /// Gives the weights their averages for good.
  void copy_to_weights() const;

  /// While one of these lives, the weights have their averages. Then they have their own values again.
  /// `update` is an error in that time, since it would average the averages.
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

  /// "n_averaged", "average.0" and so on.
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
