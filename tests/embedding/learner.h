// A small model with its optimizer, which starts from the same weights every time and draws no random numbers.
#pragma once

#include <functional>
#include <vector>

#include "reel/nn/sequential.h"
#include "reel/optim/adam.h"

namespace reel::testing {

class Learner {
 public:
  explicit Learner(bool traced, int64_t width = 8, int64_t accumulation = 1);
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;
  ~Learner() = default;

  /// Trains on `rows` sequences of `length` made-up vectors, and gives the loss.
  double step(int64_t rows = 6, int64_t length = 3);

  /// The elements of the weights and of the optimizer's state.
  std::vector<double> state() const;

 private:
  nn::Sequential model_;
  optim::AdamW optimizer_;
  std::function<Tensor(const Tensor&, const Tensor&)> step_;
};

}  // namespace reel::testing
