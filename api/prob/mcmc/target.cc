#include "reel/prob/mcmc/target.h"

#include <cmath>

#include "reel/autograd/gradient_tape.h"
#include "reel/core/fail.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/creation.h"
#include "reel/ops/reduction.h"
#include "reel/ops/slicing.h"
#include "reel/ops/view.h"

namespace reel::prob::mcmc {
namespace {

bool is_finite(double x) { return std::isfinite(x); }

}  // namespace

Target::Target(std::string_view caller, const detail::FlatDensity& log_density, const std::vector<Tensor>& start,
               std::vector<std::string> names, const std::map<std::string, Bijector>& constraints)
    : caller_(caller), log_density_(log_density), names_(std::move(names)) {
  if (names_.size() != start.size()) {
    fail("{}: there are {} names for {} tensors; give one for each", caller, names_.size(), start.size());
  }
  for (const auto& [name, constraint] : constraints) {
    if (std::ranges::count(names_, name) > 0) continue;
    std::string known;
    for (const std::string& each : names_) known += (known.empty() ? "" : ", ") + each;
    fail("{}: there is a constraint for '{}', but no such parameter; the names are: {}", caller, name, known);
  }
  for (size_t i = 0; i < start.size(); ++i) {
    const auto found = constraints.find(names_[i]);
    add_part(names_[i], start[i], found == constraints.end() ? std::nullopt : std::optional(found->second));
  }
  if (start_.empty()) fail("{}: the start has no elements; give at least one parameter", caller);
  check_start();
}

void Target::add_part(const std::string& name, const Tensor& value, std::optional<Bijector> constraint) {
  if (!value.defined()) fail("{}: '{}' is undefined; give it a value to start from", caller_, name);
  if (value.dtype() != DType::f32 && value.dtype() != DType::f64) {
    fail("{}: '{}' is {}, but parameters must be f32 or f64; convert it with astype", caller_, name, value.spec());
  }
  if (parts_.empty()) device_ = value.device();
  if (value.device() != device_) {
    fail("{}: '{}' is on {}, and '{}' on {}; put them on one device", caller_, names_[0], device_, name,
         value.device());
  }
  if (value.dtype() == DType::f64) dtype_ = DType::f64;

  const Tensor unconstrained = constraint ? constraint->inverse(value) : value;
  const Vector elements = unconstrained.to_vector<double>();
  if (!std::ranges::all_of(elements, is_finite)) {
    fail("{}: the start of '{}' is not {}; start elsewhere", caller_, name,
         constraint ? "strictly inside its constraint" : "finite");
  }
  start_.insert(start_.end(), elements.begin(), elements.end());
  parts_.push_back({unconstrained.spec(), std::move(constraint)});
}

void Target::check_start() const {
  const auto [value, gradient] = value_and_gradient(from_vector(start_, {-1}, device_));
  if (const auto at_start = value.item<double>(); !std::isfinite(at_start)) {
    fail("{}: the log-density is {} at the start; start where it is finite, and give bounded parameters constraints",
         caller_, at_start);
  }
  const std::vector<Tensor> gradients = split(gradient);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!std::ranges::all_of(gradients[i].to_vector<double>(), is_finite)) {
      fail("{}: the gradient for '{}' is not finite at the start; start elsewhere", caller_, names_[i]);
    }
  }
}

std::vector<Tensor> Target::split(const Tensor& positions) const {
  const Tensor narrowed = positions.astype(dtype_);
  std::vector<Tensor> pieces;
  int64_t offset = 0;
  for (const Part& part : parts_) {
    Shape shape(positions.shape().begin(), positions.shape().end() - 1);
    for (const int64_t length : part.spec.shape) shape.push_back(length);
    const Tensor piece = slice(narrowed, -1, Slice(offset, offset + part.spec.size()));
    pieces.push_back(reshape(piece, shape).astype(part.spec.dtype));
    offset += part.spec.size();
  }
  return pieces;
}

std::pair<Tensor, Tensor> Target::value_and_gradient(const Tensor& position) const {
  // The tape watches the pieces, because the gradient of each slice would fill a whole vector.
  const std::vector<Tensor> pieces = split(position);
  GradientTape tape({.watch_variables = false});
  tape.watch(pieces);
  std::vector<Tensor> constrained = pieces;
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (parts_[i].constraint) constrained[i] = parts_[i].constraint->forward(pieces[i]);
  }
  Tensor value = log_density_(std::move(constrained));
  if (value.ndim() != 0 || !is_floating(value.dtype())) {
    fail("{}: the log-density is {}, but must be one floating-point number with no axes; sum its terms", caller_,
         value.spec());
  }
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (!parts_[i].constraint) continue;
    // Summing a single number would still cost a kernel.
    const Tensor log_det = parts_[i].constraint->log_det_jacobian(pieces[i]);
    value = value + (log_det.ndim() == 0 ? log_det : sum(log_det));
  }
  std::vector<Tensor> gradients = tape.gradient(value, pieces);
  for (Tensor& gradient : gradients) gradient = reshape(gradient, {gradient.size()});
  return {value.astype(DType::f64), (gradients.size() == 1 ? gradients[0] : concat(gradients)).astype(DType::f64)};
}

std::vector<Tensor> Target::parameters(const Tensor& positions) const {
  std::vector<Tensor> pieces = split(positions);
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (parts_[i].constraint) pieces[i] = parts_[i].constraint->forward(pieces[i]);
  }
  return pieces;
}

}  // namespace reel::prob::mcmc
