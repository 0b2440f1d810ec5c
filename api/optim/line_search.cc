#include "reel/optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace reel::optim {
namespace {

// The constants and the safeguards are PyTorch's, so that the same distances are tried.
constexpr double least_decrease = 1e-4;
constexpr double most_slope = 0.9;

// Where, within the bounds, the cubic through two probes has its minimum; or their middle, if it has none.
double cubic_minimum(const Probe& a, const Probe& b, double low, double high) {
  const auto& [left, right] = a.distance <= b.distance ? std::tie(a, b) : std::tie(b, a);
  const double width = right.distance - left.distance;
  const double bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width;
  const double root = std::sqrt(bend * bend - left.slope * right.slope);
  const double minimum = right.distance - width * ((right.slope + root - bend) / (right.slope - left.slope + 2 * root));
  return std::isnan(minimum) ? (low + high) / 2 : std::clamp(minimum, low, high);
}

struct Search {
  // Goes further and further, until it has passed a good point.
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

  // Closes in on a good point between two probes.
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

  // A NaN does not, so the search backs away from one.
  bool decreases(const Probe& at) const { return at.loss <= origin.loss + least_decrease * at.distance * origin.slope; }
  bool is_flat(const Probe& at) const { return std::abs(at.slope) <= -most_slope * origin.slope; }

  const std::function<Probe(double)>& probe;
  const Probe& origin;
  SearchLimits limits;
  int64_t retries = 0;
};

}  // namespace

Probe search_strong_wolfe(const std::function<Probe(double)>& probe, const Probe& origin, double guess,
                          SearchLimits limits) {
  return Search{probe, origin, limits}.widen(guess);
}

}  // namespace reel::optim
