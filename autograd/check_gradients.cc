#include "reel/autograd/check_gradients.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "reel/autograd/gradients.h"
#include "reel/autograd/jvp.h"
#include "reel/autograd/lists.h"
#include "reel/core/backend.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/random.h"

namespace reel::detail {
namespace {

// Saves the values of Variables, and restores them on request and on destruction.
class Restorer {
 public:
  explicit Restorer(const std::vector<Variable>& variables) : variables_(variables), values_(tree::leaves(variables)) {}
  Restorer(const Restorer&) = delete;
  Restorer& operator=(const Restorer&) = delete;
  ~Restorer() { restore(); }

  void restore() const {
    for (size_t i = 0; i < values_.size(); ++i) variables_[i].assign(values_[i]);
  }

 private:
  std::vector<Variable> variables_;
  std::vector<Tensor> values_;
};

// All elements, one tensor after another.
std::vector<double> elements_of(const std::vector<Tensor>& tensors) {
  std::vector<double> all;
  for (const Tensor& tensor : tensors) {
    for (const double value : tensor.to_vector<double>()) all.push_back(value);
  }
  return all;
}

class Checker {
 public:
  Checker(const Sources& sources, double step, double tolerance)
      : sources_(sources), step_(step), tolerance_(tolerance) {}

  void check(const SourceFunction& function, int order, const std::string& what) {
    if (order == 0) return;
    Linearization linearization("check_gradients", function, sources_);
    const std::vector<Tensor> weights = directions(specs_of(linearization.take_outputs()));
    const std::vector<Tensor> gradients = linearization.pull_back(weights), moves = directions(specs_of(sources_));
    for (size_t i = 0; i < sources_.size(); ++i) {
      std::vector<Tensor> tangents(sources_.size());
      tangents[i] = moves[i];
      const std::vector<double> expected = differences(function, i, moves[i]);
      // The reverse rule comes first, since a forward rule may be derived from it.
      compare({dot(elements_of({gradients[i]}), elements_of({moves[i]}))}, {dot(elements_of(weights), expected)},
              "reverse" + what, i);
      compare(elements_of(flat_jvp(function, sources_, tangents).tangents), expected, "forward" + what, i);
    }
    check([&](const Sources& at) { return Linearization("check_gradients", function, at).pull_back(weights); },
          order - 1, " derivative of the reverse" + what);
    check([&](const Sources& at) { return flat_jvp(function, at, moves).tangents; }, order - 1,
          " derivative of the forward" + what);
  }

 private:
  static double dot(const std::vector<double>& a, const std::vector<double>& b) {
    double total = 0;
    for (size_t i = 0; i < a.size(); ++i) total += a[i] * b[i];
    return total;
  }

  // Each element's magnitude is between 0.5 and 1, so that no element goes unchecked.
  std::vector<Tensor> directions(const Specs& specs) {
    std::vector<Tensor> tensors;
    for (const TensorSpec& spec : specs) {
      std::vector<double> values(spec.size());
      for (double& value : values) {
        noise_ = hash_combine(noise_, 1);
        value = (0.5 + static_cast<double>(noise_ >> 11) * 0x1p-54) * (noise_ % 2 == 0 ? 1 : -1);
      }
      tensors.push_back(from_vector(values, spec.shape, spec.device).astype(spec.dtype));
    }
    return tensors;
  }

  std::vector<double> differences(const SourceFunction& function, size_t source, const Tensor& direction) const {
    const auto moved_by = [&](double distance) {
      Sources moved = sources_;
      if (auto* tensor = std::get_if<Tensor>(&moved[source])) {
        *tensor += distance * direction;
        return elements_of(function(moved));
      }
      const Restorer restorer({std::get<Variable>(moved[source])});
      std::get<Variable>(moved[source]).assign_add(distance * direction);
      return elements_of(function(moved));
    };
    std::vector<double> slopes = moved_by(step_);
    const std::vector<double> before = moved_by(-step_);
    for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (slopes[i] - before[i]) / (2 * step_);
    return slopes;
  }

  void compare(const std::vector<double>& found, const std::vector<double>& expected, const std::string& what,
               size_t source) const {
    double scale = 1;
    for (const double value : expected) scale = std::max(scale, std::abs(value));
    for (size_t i = 0; i < found.size(); ++i) {
      if (std::isfinite(scale) && std::abs(found[i] - expected[i]) <= tolerance_ * scale) continue;
      fail("check_gradients: along tensor {} of the argument ({}), the {} gives {}, but finite differences give {}",
           source, spec_of(sources_[source]), what, found[i], expected[i]);
    }
  }

  const Sources& sources_;
  double step_, tolerance_;
  uint64_t noise_ = 0;
};

}  // namespace

void flat_check_gradients(const SourceFunction& function, const Sources& sources,
                          const CheckGradientsOptions& options) {
  require_differentiable("check_gradients", sources);
  if (sources.empty()) fail("check_gradients: the argument holds no tensor");
  if (options.order < 1) fail("check_gradients: the order is {}, but must be at least 1", options.order);
  std::vector<Variable> random_states;
  for (const Device device : devices_in_use()) random_states.push_back(random::state(device));
  const Restorer restorer(random_states);
  const auto repeatable = [&](const Sources& at) {
    restorer.restore();
    std::vector<Tensor> results = function(at);
    std::erase_if(results, [](const Tensor& result) { return !is_floating(result.dtype()); });
    return results;
  };

  const Specs results = specs_of(repeatable(sources));
  if (results.empty()) fail("check_gradients: the function returns no floating-point tensor");
  double usual = 1e-6;
  for (const Specs& specs : {specs_of(sources), results}) {
    for (const TensorSpec& spec : specs) {
      if (!holds(spec.dtype, DType::f32))
        fail("check_gradients: {} is too coarse for finite differences; use f64", spec);
      if (!holds(spec.dtype, DType::f64)) usual = 1e-2;
    }
  }
  const double step = options.step.value_or(usual), tolerance = options.tolerance.value_or(usual);
  if (!(step > 0 && tolerance >= 0)) fail("check_gradients: the step must be above 0, and the tolerance at least 0");
  Checker(sources, step, tolerance).check(repeatable, options.order, " derivative");
}

}  // namespace reel::detail
