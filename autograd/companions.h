// Companions: a second tensor that is attached to a tensor, such as its tangent, and lives no longer than it.
#pragma once

#include <memory>
#include <vector>

#include "reel/core/tensor.h"

namespace reel {

/// The companions that one interceptor has attached. Destroying this object releases them all, so a companion that
/// refers back to its own tensor cannot keep it alive.
class Companions {
 public:
  Companions();
  Companions(const Companions&) = delete;
  Companions& operator=(const Companions&) = delete;
  ~Companions();

  /// `result` must be new, and not yet returned to the user.
  void attach(const Tensor& result, Tensor companion);

  /// Returns the tensor's companion, or an undefined tensor if it has none.
  Tensor find(const Tensor& tensor) const;

 private:
  uint64_t id_;  // Never reused.
  std::vector<std::weak_ptr<detail::Companion>> given_;
};

/// Attaches a companion that belongs to no interceptor, and so lives as long as `result`. Nothing else may hold
/// `result` yet. The companion may be undefined.
void attach_lasting_companion(const Tensor& result, Tensor companion);

/// The lasting companion that was attached last, or null.
const Tensor* find_lasting_companion(const Tensor& tensor);

}  // namespace reel
