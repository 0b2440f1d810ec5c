#include "reel/optim/accumulator.h"

#include "reel/graph/control_flow.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/reduction.h"
#include "reel/optim/gradient_lists.h"

namespace reel::optim {

void Accumulator::take(const Gradients& gradients, const std::vector<Variable>& parameters,
                       const std::function<void(const Gradients&)>& step) const {
  const std::vector<Reach> reaches = reaches_of(gradients, parameters);
  const Tensor count = count_ + 1;
  const auto finish = [&] {
    Gradients means(gradients.size());
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!is_frozen(parameters[i])) means[i] = mean(i, gradients[i], reaches[i], count);
    }
    step(means);
  };
  const auto wait = [&] {
    adding_.run([&](const Gradients& given, const Tensor& /*factor*/) { add(given, reaches); }, gradients, reaches);
  };
  cond(count >= batches, finish, wait);
}

void Accumulator::add(const Gradients& gradients, const std::vector<Reach>& reaches) const {
  for (size_t i = 0; i < sums_.size(); ++i) {
    if (!reaches[i].is_possible()) continue;
    Tensor total = sums_[i] + in_compute_dtype(gradients[i]);
    const Tensor is_zero = total == 0;
    total = where(is_zero, -0.0, std::move(total));
    sums_[i].assign(reaches[i].is_certain() ? total : where(reaches[i].flag(total.device()), total, sums_[i]));
  }
  count_.assign(count_ + 1);
}

Tensor Accumulator::mean(size_t position, const Tensor& gradient, const Reach& reach, const Tensor& count) const {
  const Tensor so_far = sums_[position];
  Tensor result = ((so_far + in_compute_dtype(gradient)) / count).astype(gradient.dtype());
  if (reach.is_certain()) return result;
  const Reach earlier(any(logical_or(so_far != 0, signbit(so_far))));
  return (reach | earlier).attach_to(std::move(result));
}

void Accumulator::clear() const {
  for (const Variable& total : sums_) total.assign(zeros(total.shape(), total.dtype(), total.device()));
  count_.assign(zeros({}, DType::i64, count_.device()));
}

}  // namespace reel::optim
