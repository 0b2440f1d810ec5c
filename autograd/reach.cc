#include "reel/autograd/reach.h"

#include "reel/autograd/companions.h"
#include "reel/core/tensor_memory.h"
#include "reel/ops/comparison.h"
#include "reel/ops/creation.h"
#include "reel/ops/internal/rules.h"

namespace reel {

Tensor Reach::flag(Device device) const {
  return flag_.defined() ? flag_.to(device) : tensor(possible_, DType::boolean, device);
}

Reach Reach::settled() const { return flag_.defined() && !is_placeholder(flag_) ? Reach(flag_.item<bool>()) : *this; }

Reach Reach::operator|(const Reach& other) const {
  if (is_certain() || !other.possible_) return *this;
  if (other.is_certain() || !possible_) return other;
  return Reach(logical_or(flag_, other.flag(flag_.device())));
}

Reach Reach::operator&(const Reach& other) const {
  if (!possible_ || other.is_certain()) return *this;
  if (!other.possible_ || is_certain()) return other;
  return Reach(logical_and(flag_, other.flag(flag_.device())));
}

// The companion is the flag, or is undefined for a plain no.
Tensor Reach::attach_to(Tensor gradient) const {
  if (is_certain()) return gradient;
  if (!gradient.node().is_unique()) gradient = alias(gradient);
  attach_lasting_companion(gradient, flag_);
  return gradient;
}

Reach Reach::find(const Tensor& gradient) {
  const Tensor* flag = find_lasting_companion(gradient);
  return flag && flag->defined() ? Reach(*flag) : Reach(flag == nullptr);
}

Tensor or_unreached(Tensor gradient, const TensorSpec& source) {
  if (gradient.defined()) return gradient;
  return Reach(false).attach_to(zeros(source.shape, source.dtype, source.device));
}

}  // namespace reel
