#include "reel/optim/lbfgs.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <tuple>
#include <utility>

#include "reel/core/fail.h"
#include "reel/core/inspection.h"
#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"
#include "reel/sharding/shards.h"

namespace reel::optim {
namespace {

Tensor dot(const Tensor& a, const Tensor& b) { return sum(a * b); }

// The dot product, read on the host. If it leaves the range of f32, as for a steep gradient, it is recomputed in f64.
double dot_value(const Tensor& a, const Tensor& b) {
  const inspection::Unchecked unchecked;
  const auto value = dot(a, b).item<double>();
  return std::isnormal(value) ? value : dot(a.astype(DType::f64), b.astype(DType::f64)).item<double>();
}

double largest_magnitude(const Tensor& x) { return x.size() == 0 ? 0 : max(abs(x)).item<double>(); }

void assign_number(const Variable& variable, Scalar number) {
  variable.assign(full({}, number, variable.dtype(), variable.device()));
}

// The loss at some distance along the line.
struct Probe {
  double distance;
  double loss;
  double slope;
  Tensor gradient;
};

struct SearchLimits {
  int64_t retries;    // The most probes after the first.
  double resolution;  // Distances closer than this are not told apart.
};

// The constants and the safeguards are PyTorch's, so that the same distances are tried.
constexpr double least_decrease = 1e-4;
constexpr double most_slope = 0.9;

// The minimum of the cubic through two probes, clamped to [low, high]. Without a minimum, the middle of that range.
double cubic_minimum(const Probe& a, const Probe& b, double low, double high) {
  const auto& [left, right] = a.distance <= b.distance ? std::tie(a, b) : std::tie(b, a);
  const double width = right.distance - left.distance;
  const double bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width;
  const double root = std::sqrt(bend * bend - left.slope * right.slope);
  const double minimum = right.distance - width * ((right.slope + root - bend) / (right.slope - left.slope + 2 * root));
  return std::isnan(minimum) ? (low + high) / 2 : std::clamp(minimum, low, high);
}

// Searches along a line for a point that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5). The slope
// at `origin` must be negative. If the search reaches one of its limits, it returns the best probe so far.
struct Search {
  // Starts at the distance `guess`, and moves outwards until it finds or brackets an acceptable point.
  Probe widen(double guess) {
    Probe previous = origin;
    Probe current = probe(guess);
    for (; retries < limits.retries; ++retries) {
      if (!decreases(current) || (retries > 1 && current.loss >= previous.loss)) return narrow(previous, current);
      if (is_flat(current)) return current;
      if (current.slope >= 0) return narrow(previous, current);
      const double nearest = current.distance + 0.01 * (current.distance - previous.distance);
      const double next = cubic_minimum(previous, current, nearest, 10 * current.distance);
      previous = std::exchange(current, probe(next));
    }
    return current.loss < origin.loss ? current : origin;
  }

  // Narrows the bracket between two probes down to an acceptable point.
  Probe narrow(Probe best, Probe other) {
    bool was_near_end = false;
    for (;; ++retries) {
      if (other.loss < best.loss) std::swap(best, other);
      const double low = std::min(best.distance, other.distance), high = std::max(best.distance, other.distance);
      if (retries >= limits.retries || high - low < limits.resolution) return best;

      // A trial close to an end hardly narrows the range, so there are never two in a row.
      const double margin = 0.1 * (high - low), wanted = cubic_minimum(best, other, low, high);
      const double held = std::clamp(wanted, low + margin, high - margin);
      was_near_end = held != wanted && !was_near_end && wanted > low && wanted < high;
      Probe trial = probe(was_near_end ? wanted : held);

      if (!decreases(trial) || trial.loss >= best.loss) {
        other = std::move(trial);
        continue;
      }
      if (is_flat(trial)) return trial;
      if (trial.slope * (other.distance - best.distance) >= 0) other = best;
      best = std::move(trial);
    }
  }

  // A NaN loss fails this test, so the search backs away from it.
  bool decreases(const Probe& at) const { return at.loss <= origin.loss + least_decrease * at.distance * origin.slope; }
  bool is_flat(const Probe& at) const { return std::abs(at.slope) <= -most_slope * origin.slope; }

  const std::function<Probe(double)>& probe;
  const Probe& origin;
  SearchLimits limits;
  int64_t retries = 0;
};

}  // namespace

// What one step leaves for the next. The vectors have an element for each of the parameters' elements.
struct LBFGS::Memory {
  Variable moves;
  Variable direction, distance, gradient;  // Those of the last move.
  Variable scale;                          // The scale of the initial inverse Hessian.
  Variable length;                         // The length of the history, whose oldest entry comes first.
  Variable inverse_curvatures;
  std::vector<Variable> gradient_changes = {}, position_changes = {};
};

// One step. It works on a copy of the memory, so that a failure leaves the memory unchanged.
class LBFGS::Descent {
 public:
  Descent(const LBFGS& optimizer, const std::function<Tensor()>& compute_loss)
      : optimizer_(optimizer), options_(optimizer.options_), memory_(*optimizer.memory_), compute_loss_(compute_loss) {
    const auto length = memory_.length.value().item<int64_t>();
    if (length < 0 || length > options_.history_size) {
      fail("LBFGS: the state's history_length is {}, but history_size is {}", length, options_.history_size);
    }
    const auto inverse_curvatures = memory_.inverse_curvatures.value().to_vector<double>();
    for (int64_t i = 0; i < length; ++i) {
      history_.push_back({memory_.gradient_changes[i], memory_.position_changes[i], inverse_curvatures[i]});
    }
  }

  // Returns the first loss.
  Tensor run(double rate) {
    const int64_t max_eval = options_.max_eval.value_or(options_.max_iter + options_.max_iter / 4);
    Tensor position = joined({optimizer_.parameters().begin(), optimizer_.parameters().end()});
    Probe here = evaluate();
    for (int64_t move = 1; !(largest_magnitude(here.gradient) <= options_.tolerance_grad); ++move) {
      turn(here.gradient);
      distance_ = moves_ == 1 ? rate * std::min(1.0, 1 / sum(abs(here.gradient)).item<double>()) : rate;
      const Probe origin{0, here.loss, dot_value(here.gradient, direction_), here.gradient};
      if (origin.slope > -options_.tolerance_change) break;

      const double reach = largest_magnitude(direction_);
      if (options_.line_search == LineSearch::strong_wolfe) {
        const std::function<Probe(double)> probe = [&](double distance) {
          const inspection::Unchecked unchecked;  // The search backs away from where the loss is not finite.
          place(position + distance * direction_);
          Probe there = evaluate();
          return Probe{distance, there.loss, dot_value(there.gradient, direction_), there.gradient};
        };
        here = Search{probe, origin, {max_eval - evaluations_, 1e-9 / reach}}.widen(distance_);
        distance_ = here.distance;
      }
      position += distance_ * direction_;
      place(position);
      if (move == options_.max_iter) break;
      if (options_.line_search == LineSearch::none) here = evaluate();

      const bool stalls = distance_ * reach <= options_.tolerance_change ||
                          std::abs(here.loss - origin.loss) < options_.tolerance_change;
      if (stalls || evaluations_ >= max_eval) break;
    }
    remember();
    return first_loss_;
  }

 private:
  struct Change {
    Tensor gradient, position;
    double inverse_curvature;
  };

  Probe evaluate() {
    auto [loss, gradients] = optimizer_.loss_and_gradients(compute_loss_);
    if (evaluations_++ == 0) first_loss_ = loss;
    return {.loss = loss.item<double>(), .gradient = joined(optimizer_.transformed(std::move(gradients)))};
  }

  // Learns from the last move, and chooses the direction of the next.
  void turn(const Tensor& gradient) {
    if (++moves_ > 1) learn(gradient - gradient_, distance_ * direction_);
    gradient_ = gradient;

    // The two-loop recursion, which multiplies by the inverse Hessian that the history implies.
    Tensor direction = -gradient;
    std::vector<Tensor> shares(history_.size());
    for (size_t i = history_.size(); i-- > 0;) {
      shares[i] = dot(history_[i].position, direction) * history_[i].inverse_curvature;
      direction = std::move(direction) - shares[i] * history_[i].gradient;
    }
    direction *= scale_;
    for (size_t i = 0; i < history_.size(); ++i) {
      const Tensor share = shares[i] - dot(history_[i].gradient, direction) * history_[i].inverse_curvature;
      direction = std::move(direction) + share * history_[i].position;
    }
    direction_ = without_frozen(direction);
  }

  void learn(const Tensor& gradient_change, const Tensor& position_change) {
    const double curvature = dot_value(gradient_change, position_change);
    if (!(curvature > 1e-10)) return;  // The inverse Hessian must stay positive definite.
    if (std::ssize(history_) == options_.history_size) history_.pop_front();
    history_.push_back({gradient_change, position_change, 1 / curvature});
    scale_ = curvature / dot_value(gradient_change, gradient_change);
  }

  // Concatenates one tensor for each parameter into a vector, with zeros for the frozen parameters.
  Tensor joined(std::vector<Tensor> parts) const {
    const DType dtype = memory_.direction.dtype();
    for (size_t i = 0; i < parts.size(); ++i) {
      const Variable& parameter = optimizer_.parameters()[i];
      parts[i] = parameter.is_frozen() ? zeros({parameter.size()}, dtype, memory_.direction.device())
                                       : reshape(parts[i].astype(dtype), {parameter.size()});
    }
    return concat(parts);
  }

  // The inverse of joined.
  std::vector<Tensor> split(const Tensor& vector) const {
    std::vector<Tensor> parts;
    int64_t begin = 0;
    for (const Variable& parameter : optimizer_.parameters()) {
      parts.push_back(reshape(slice(vector, 0, Slice(begin, begin + parameter.size())), parameter.shape()));
      begin += parameter.size();
    }
    return parts;
  }

  // The history may be from before a parameter was frozen.
  Tensor without_frozen(const Tensor& vector) const {
    return std::ranges::any_of(optimizer_.parameters(), &Variable::is_frozen) ? joined(split(vector)) : vector;
  }

  void place(const Tensor& position) const {
    const std::vector<Tensor> values = split(position);
    for (size_t i = 0; i < values.size(); ++i) {
      const Variable& parameter = optimizer_.parameters()[i];
      if (!parameter.is_frozen()) parameter.assign(values[i].astype(parameter.dtype()));
    }
  }

  // An assignment shares its tensor's memory, so shifting the history copies nothing.
  void remember() const {
    std::vector<double> inverse_curvatures(options_.history_size);
    for (size_t i = 0; i < history_.size(); ++i) {
      memory_.gradient_changes[i].assign(history_[i].gradient);
      memory_.position_changes[i].assign(history_[i].position);
      inverse_curvatures[i] = history_[i].inverse_curvature;
    }
    memory_.inverse_curvatures.assign(from_vector(inverse_curvatures, {-1}, direction_.device()));
    memory_.direction.assign(direction_);
    memory_.gradient.assign(gradient_);
    assign_number(memory_.length, history_.size());
    assign_number(memory_.moves, moves_);
    assign_number(memory_.distance, distance_);
    assign_number(memory_.scale, scale_);
  }

  const LBFGS& optimizer_;
  const LBFGSOptions& options_;
  const Memory& memory_;
  const std::function<Tensor()>& compute_loss_;

  int64_t moves_ = memory_.moves.value().item<int64_t>();
  Tensor direction_ = memory_.direction;
  double distance_ = memory_.distance.value().item<double>();
  Tensor gradient_ = memory_.gradient;
  double scale_ = memory_.scale.value().item<double>();
  std::deque<Change> history_;

  int64_t evaluations_ = 0;
  Tensor first_loss_;
};

LBFGS::LBFGS(std::vector<Variable> parameters, const LBFGSOptions& options)
    : Optimizer("LBFGS", std::move(parameters), options.learning_rate), options_(options) {
  require_in_range("max_iter", options.max_iter, 1, 1e18);
  require_in_range("max_eval", options.max_eval.value_or(1), 1, INFINITY);
  require_in_range("tolerance_grad", options.tolerance_grad, 0, INFINITY);
  require_in_range("tolerance_change", options.tolerance_change, 0, INFINITY);
  require_in_range("history_size", options.history_size, 1, 1e6);

  if (sharding::find_shard(this->parameters()[0])) fail("LBFGS: it needs whole gradients, so it cannot take shards");

  int64_t size = 0;
  DType dtype = DType::f32;
  for (const Variable& parameter : this->parameters()) {
    size += parameter.size();
    dtype = promote_types(dtype, parameter.dtype());
  }
  const Device device = this->parameters()[0].device();
  const Tensor nothing = zeros({size}, dtype, device);  // Every vector shares it until it is assigned.
  Memory memory{.moves = make_state("n_iter", tensor(0, DType::i64, device)),
                .direction = make_state("d", nothing),
                .distance = make_state("t", tensor(0, DType::f64, device)),
                .gradient = make_state("prev_flat_grad", nothing),
                .scale = make_state("H_diag", tensor(1, DType::f64, device)),
                .length = make_state("history_length", tensor(0, DType::i64, device)),
                .inverse_curvatures = make_state("ro", zeros({options.history_size}, DType::f64, device))};
  for (int64_t i = 0; i < options.history_size; ++i) {
    memory.gradient_changes.push_back(make_state(message("old_dirs.{}", i), nothing));
    memory.position_changes.push_back(make_state(message("old_stps.{}", i), nothing));
  }
  memory_ = std::make_shared<const Memory>(std::move(memory));
}

Tensor LBFGS::minimize(const std::function<Tensor()>& compute_loss) {
  if (Interceptor::any_keeps_ops()) {
    fail("LBFGS: a step cannot be traced or mapped, since it branches on the loss; call minimize eagerly");
  }
  if (accumulates()) fail("LBFGS: gradients cannot be accumulated; add up the batches' losses in the callable");
  // If all parameters are frozen, no step would begin. This call throws the error for that case.
  if (std::ranges::all_of(parameters(), &Variable::is_frozen)) loss_and_gradients(compute_loss);

  Tensor loss;
  take_step([&](const Step& step) {
    const std::vector<Tensor> before(parameters().begin(), parameters().end());
    try {
      loss = Descent(*this, compute_loss).run(step.rate.item<double>());
    } catch (...) {
      for (const size_t i : step.positions) parameters()[i].assign(before[i]);
      throw;
    }
  });
  return loss;
}

void LBFGS::update(const Gradients& /*gradients*/, const Step& /*step*/) {
  fail("LBFGS: a step evaluates the loss many times, so it cannot apply given gradients; call its own minimize");
}

}  // namespace reel::optim
