#include "reel/prob/parameter.h"

#include "reel/core/fail.h"
#include "reel/core/interceptor.h"
#include "reel/ops/comparison.h"
#include "reel/ops/grids.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/internal/numbers.h"
#include "reel/ops/reduction.h"
#include "reel/prob/signature.h"

namespace reel::prob {
namespace {

thread_local bool nan_for_invalid = false;

}  // namespace

NanForInvalid::NanForInvalid() : outer_(std::exchange(nan_for_invalid, true)) {}
NanForInvalid::~NanForInvalid() { nan_for_invalid = outer_; }

namespace detail {

bool verify(std::string_view caller, const Tensor& holds, std::string_view complaint) {
  if (!is_on_host(holds)) return false;
  const Interceptor::Bypass bypass;
  const bool all_hold = (holds.ndim() == 0 ? holds : all(holds)).item<bool>();
  if (!all_hold && !nan_for_invalid) fail("{}: {}", caller, complaint);
  return all_hold;
}

Parameters::Parameters(const Signature& signature, List list) : signature_(&signature), list_(std::move(list)) {
  find_shapes();
  bool all_constant = true;
  for (size_t i = 0; i < signature.size(); ++i) {
    const bool constant = !std::holds_alternative<Variable>(list_[i].value_);
    always_valid_[i] = check(i) && constant;
    all_constant &= constant;
  }
  always_valid_together_ = !signature.together.holds || (check_together() && all_constant);
}

const TensorSpec* Parameters::spec(size_t i) const {
  if (const auto* tensor = std::get_if<Tensor>(&list_[i].value_)) return &tensor->spec();
  if (const auto* variable = std::get_if<Variable>(&list_[i].value_)) return &variable->spec();
  return nullptr;
}

Tensor Parameters::read(size_t i, DType dtype, Device device) const {
  if (const auto* number = std::get_if<double>(&list_[i].value_)) return scalar_tensor(*number, dtype, device);
  if (const auto* tensor = std::get_if<Tensor>(&list_[i].value_)) return tensor->astype(dtype);
  return std::get<Variable>(list_[i].value_).value().astype(dtype);
}

void Parameters::find_shapes() {
  const std::string_view caller = signature_->name;
  const TensorSpec* first = nullptr;
  for (size_t i = 0; i < signature_->size(); ++i) {
    const auto& [name, domain, axes] = signature_->rules[i];
    if (!list_[i].given()) fail("{}: {} is not given", caller, name);
    const TensorSpec* own = spec(i);
    if (axes > 0 && (!own || own->ndim() < axes || own->shape[-1] == 0 || own->shape[-1] != own->shape[-axes])) {
      fail("{}: {} is {}, but must be a {} that is not empty, or a batch of them", caller, name,
           own ? format_as(*own) : "a number", axes == 1 ? "vector" : "square matrix");
    }
    if (!own) continue;
    if (!first) first = own;
    if (own->device != first->device) {
      fail("{}: {} is on {}, but another parameter is on {}", caller, name, own->device, first->device);
    }
    if (axes > 0 && length_ > 0 && own->shape[-1] != length_) {
      fail("{}: {} is {}, but {} has the length {}", caller, name, *own, signature_->rules[0].name, length_);
    }
    if (axes > 0) length_ = own->shape[-1];
    if (own->ndim() == axes) continue;
    std::optional<Shape> batch = broadcast_shapes(batch_shape_, without_last(own->shape, axes));
    if (!batch) {
      fail("{}: cannot broadcast {} ({}) with the batch shape {} of the other parameters", caller, name, *own,
           batch_shape_);
    }
    batch_shape_ = std::move(*batch);
  }
}

bool Parameters::check(size_t i) const {
  const auto& [name, domain, axes] = signature_->rules[i];
  std::optional<double> stray;
  if (const auto* number = std::get_if<double>(&list_[i].value_)) {
    if (!domain->contains(*number)) stray = *number;
  } else {
    const Tensor value = read(i, spec(i)->dtype, spec(i)->device);
    if (!is_on_host(value)) return false;
    stray = domain->first_stray(value);
  }
  if (stray && !nan_for_invalid) {
    fail("{}: {} {} {}, but must be {}", signature_->name, name, spec(i) && spec(i)->ndim() > 0 ? "holds" : "is",
         *stray, domain->description);
  }
  return !stray;
}

bool Parameters::check_together() const {
  Tensors values;
  for (size_t i = 0; i < signature_->size(); ++i) {
    values.push_back(read(i, spec(i) ? spec(i)->dtype : DType::f64, Device::cpu()));
    if (!is_on_host(values.back())) return false;
  }
  const Interceptor::Bypass bypass;
  for (Tensor& value : values) value = value.astype(DType::f64);
  return verify(signature_->name, signature_->together.holds(values), signature_->together.description);
}

Placement Parameters::placed(Placement others) const {
  for (size_t i = 0; i < signature_->size(); ++i) {
    if (const TensorSpec* own = spec(i)) others.add(*own);
  }
  return others;
}

bool Parameters::is_known_within(size_t i, const Domain& domain) const {
  if (const auto* number = std::get_if<double>(&list_[i].value_)) return domain.contains(*number);
  return domain.is_known_to_contain(read(i, spec(i)->dtype, spec(i)->device));
}

Resolved Parameters::resolve(DType dtype, Device device, bool repair) const {
  Resolved resolved;
  auto& [values, valid] = resolved;
  const auto require = [&resolved](const Tensor& holds) {
    resolved.valid = resolved.valid.defined() ? logical_and(resolved.valid, holds) : holds;
  };
  for (size_t i = 0; i < signature_->size(); ++i) {
    values.push_back(read(i, dtype, device));
    if (always_valid_[i] || check(i)) continue;
    Tensor holds = signature_->rules[i].domain->contains(values[i]);
    for (int64_t axis = 0; axis < signature_->rules[i].axes; ++axis) holds = all(holds, -1);
    require(holds);
  }
  if (!always_valid_together_ && !check_together()) require(signature_->together.holds(values));

  for (size_t i = 0; valid.defined() && i < values.size(); ++i) {
    // A matrix is always repaired, since linalg throws at a bad one. Every domain contains 1.
    const int64_t axes = signature_->rules[i].axes;
    if (axes == 2) {
      values[i] = where(with_last_axes(valid, axes), values[i], eye(length_, dtype, device));
    } else if (repair) {
      values[i] = where(with_last_axes(valid, axes), values[i], 1);
    }
  }
  return resolved;
}

}  // namespace detail
}  // namespace reel::prob
