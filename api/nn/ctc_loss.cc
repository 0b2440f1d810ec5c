// CTC. The states of a target are its labels, with a blank before, between and after them. In each frame an alignment
// stays in its state, moves to the next, or skips the blank between two labels that differ. All probabilities are
// stored as logarithms. The states' log-probabilities are f64, because they grow with the number of frames, and the
// gradient needs their last digits.

#include <cmath>
#include <tuple>

#include "reel/autograd/custom_gradient.h"
#include "reel/autograd/gradients.h"
#include "reel/core/fail.h"
#include "reel/graph/control_flow.h"
#include "reel/nn/labels.h"
#include "reel/nn/loss_terms.h"
#include "reel/ops/creation.h"
#include "reel/ops/gather.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/precision.h"
#include "reel/ops/manipulation.h"
#include "reel/ops/real_functions.h"
#include "reel/ops/slicing.h"
#include "reel/ops/special_functions.h"
#include "reel/ops/view.h"

namespace reel::nn {
namespace {

Tensor positions(const Tensor& x, int64_t axis) { return arange(x.shape()[axis], DType::i64, x.device()); }

// The logarithm of 1 where `condition` holds, and of 0 elsewhere.
Tensor certain_where(const Tensor& condition, DType dtype) {
  return where(condition, zeros({}, dtype, condition.device()), -INFINITY);
}

// The moves between the states of each target, whose labels are [batch, states].
class Moves {
 public:
  explicit Moves(const Tensor& labels)
      : margin_(full({labels.shape()[0], 2}, -INFINITY, DType::f64, labels.device())),
        skips_(certain_where(labels != roll(labels, 2, 1), DType::f64)) {}

  // Given the probability of being in each state, returns the probability of arriving in each state at the next frame.
  Tensor operator()(const Tensor& present) const {
    const Tensor padded = concat({margin_, present}, 1);
    return logaddexp(logaddexp(present, slice(padded, 1, Slice(1, -1))), slice(padded, 1, Slice(0, -2)) + skips_);
  }

 private:
  Tensor margin_, skips_;
};

// For each frame, the probability of all the frames before it and of arriving in each state.
Tensor arrivals(const Tensor& emissions, const Tensor& labels, const Tensor& first_state) {
  const Moves move(labels);
  const auto step = [&](const Tensor& present, const Tensor& emitted) {
    const Tensor arrived = move(present);
    return std::pair{arrived + emitted, arrived};
  };
  return scan(step, certain_where(positions(labels, 1) == first_state, DType::f64), emissions).second;
}

Tensor arrivals_from_start(const Tensor& emissions, const Tensor& labels) {
  return arrivals(emissions, labels, zeros({labels.shape()[0], 1}, DType::i64, labels.device()));
}

// `known` holds arrivals that were computed without derivatives. This attaches their derivatives, which a second
// derivative of the loss needs.
Tensor with_derivatives(const Tensor& known, const Tensor& all_emissions, const Tensor& all_labels) {
  const auto value = [](const Tensor& forward, const Tensor&, const Tensor&) { return forward; };
  const auto gradient = [](const Tensor&, const Tensor& emissions, const Tensor& labels, const Tensor&,
                           const Tensor& grad) {
    const auto again = [&](const Tensor& x) { return arrivals_from_start(x, labels); };
    return std::tuple{Tensor(), vjp(again, emissions).second(grad), Tensor()};
  };
  return custom_gradient(value, gradient)(known, all_emissions, all_labels);
}

// The log-likelihood of each target, [batch, 1]. Its gradient is the share of the alignments that pass through each
// state. The forward-backward algorithm finds that share much faster than differentiating each step would. The last
// frame of the emissions must be past the end of every input.
Tensor log_likelihood(const Tensor& all_emissions, const Tensor& all_labels, const Tensor& last_states) {
  const auto value = [](const Tensor& forward, const Tensor&, const Tensor&, const Tensor& last) {
    return gather(forward[-1], last, 1);
  };
  const auto gradient = [](const Tensor& forward, const Tensor& emissions, const Tensor& labels, const Tensor& last,
                           const Tensor& likelihood, const Tensor& grad) {
    const Tensor backward =
        arrivals(contiguous(flip(emissions, {0, 2})), flip(labels, 1), labels.shape()[1] - 1 - last);
    const Tensor impossible = likelihood == -INFINITY;
    const Tensor log_shares = with_derivatives(forward, emissions, labels) + emissions + flip(backward, {0, 2}) -
                              where(impossible, 0, likelihood);
    const DType dtype = emissions.dtype();
    return std::tuple{Tensor(), exp(log_shares.astype(dtype)) * where(impossible, 0, grad).astype(dtype), Tensor(),
                      Tensor()};
  };
  const Tensor from_start = arrivals_from_start(stop_gradient(all_emissions), all_labels);
  return custom_gradient(value, gradient)(from_start, all_emissions, all_labels, last_states);
}

// The label of each state. States after a target's last state do not matter, since no alignment comes back from them.
Tensor state_labels(const Tensor& targets, const Tensor& lengths, int64_t classes, int64_t blank) {
  const Tensor used = positions(targets, 1) < lengths;
  const Tensor given = as_indices("ctc_loss, targets", where(used, targets, 0));  // The padding may hold anything.
  const Tensor blanks = logical_and(used, given == blank);
  if (is_on_host(blanks) && any(blanks).item<bool>()) fail("ctc_loss: the targets hold {}, which is the blank", blank);
  // Where the host cannot see a blank, it becomes a label out of range, which the gather refuses.
  const Tensor labels = as_labels("ctc_loss, targets", where(blanks, classes, where(used, given, blank)), classes);
  const Tensor pairs = flatten(stack({full_like(labels, blank), labels}, 2), 1);
  return pad(pairs, {{0, 0}, {0, 1}}, {.value = blank});
}

}  // namespace

Tensor ctc_loss(const Tensor& log_probabilities, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcLossOptions& options) {
  require_floating("ctc_loss", log_probabilities.spec());
  const Shape& shape = log_probabilities.shape();
  const bool batched = shape.ndim() == 3;
  if ((!batched && shape.ndim() != 2) || !is_integer(targets.dtype()) || targets.ndim() != shape.ndim() - 1 ||
      (batched && targets.shape()[0] != shape[1])) {
    fail(
        "ctc_loss: the input {} and the targets {} must be [time, batch, classes] and padded integers [batch, longest]",
        log_probabilities.spec(), targets.spec());
  }
  const int64_t time = shape[0], batch = batched ? shape[1] : 1, classes = shape[-1], longest = targets.shape()[-1];
  if (options.blank < 0 || options.blank >= classes) {
    fail("ctc_loss: the blank is {}, but there are {} classes", options.blank, classes);
  }
  const Device device = log_probabilities.device();
  const auto column = [&](std::string_view role, const Tensor& given, int64_t most) {
    return expand_dims(checked_lengths("ctc_loss", role, given, batch, most, device), 1);
  };
  const Tensor frames = column("input_lengths", input_lengths, time);
  const Tensor lengths = column("target_lengths", target_lengths, longest);
  const Tensor padded = reshape(targets.to(device), {batch, longest});
  const Tensor labels = state_labels(padded, lengths, classes, options.blank), last = 2 * lengths;

  // Past the end of its input, an alignment is in the last state. One extra frame takes every input past its end.
  const Tensor scores =
      pad(reshape(in_compute_dtype(log_probabilities), {time, batch, classes}), {{0, 1}, {0, 0}, {0, 0}});
  const Tensor emissions =
      where(reshape(positions(scores, 0), {-1, 1, 1}) < frames, gather_by_label(scores, expand_dims(labels, 0), 2),
            certain_where(positions(labels, 1) == last, scores.dtype()));

  Tensor losses = -log_likelihood(emissions, labels, last).astype(scores.dtype());
  if (options.zero_infinity) losses = where(losses == INFINITY, 0, losses);
  if (options.reduction == Reduction::mean) losses /= maximum(lengths, 1);
  return rounded(reduce(reshape(losses, batched ? Shape{batch} : Shape{}), options.reduction),
                 log_probabilities.dtype());
}

}  // namespace reel::nn
