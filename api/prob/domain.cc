#include "reel/prob/domain.h"

#include <cmath>
#include <span>

#include "reel/core/interceptor.h"
#include "reel/ops/arithmetic.h"
#include "reel/ops/comparison.h"
#include "reel/ops/internal/index_tensors.h"
#include "reel/ops/rounding.h"

namespace reel::prob::detail {
namespace {

template <class T>
std::optional<double> first_stray_of(const Domain& domain, const void* data, int64_t count) {
  for (const T element : std::span(static_cast<const T*>(data), static_cast<size_t>(count))) {
    if (!domain.contains(element)) return element;
  }
  return std::nullopt;
}

}  // namespace

bool Domain::contains(double x) const {
  return (has_low ? x >= low : x > low) && (has_high ? x <= high : x < high) && (!whole || std::floor(x) == x);
}

Tensor Domain::contains(const Tensor& x) const {
  const Tensor between = logical_and(has_low ? x >= low : x > low, has_high ? x <= high : x < high);
  return whole ? logical_and(between, floor(x) == x) : between;
}

Tensor Domain::excludes(const Tensor& x) const {
  const Tensor beyond = logical_or(has_low ? x < low : x <= low, has_high ? x > high : x >= high);
  return whole ? logical_or(beyond, floor(x) < x) : beyond;
}

std::optional<double> Domain::first_stray(const Tensor& x) const {
  if (x.spec().is_contiguous()) {
    if (x.dtype() == DType::f32) return first_stray_of<float>(*this, x.node().data, x.size());
    if (x.dtype() == DType::f64) return first_stray_of<double>(*this, x.node().data, x.size());
  }
  const Interceptor::Bypass bypass;
  return first_stray_of<double>(*this, x.to_vector<double>().data(), x.size());
}

bool Domain::is_known_to_contain(const Tensor& x) const { return is_on_host(x) && !first_stray(x); }

}  // namespace reel::prob::detail
