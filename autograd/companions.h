// How an interceptor keeps a second tensor with a first, for exactly as long as the first lives.
#pragma once

#include <memory>
#include <vector>

#include "reel/core/tensor.h"

namespace reel {

/// The companions that one interceptor has given out. They all end with it, so none can keep its own tensor alive.
class Companions {
 public:
  Companions();
  Companions(const Companions&) = delete;
  Companions& operator=(const Companions&) = delete;
  ~Companions();

  /// `result` is new, and has not yet been returned.
  void attach(const Tensor& result, Tensor companion);

  /// Undefined if the tensor has none.
  Tensor find(const Tensor& tensor) const;

 private:
  uint64_t id_;  // Never reused.
  std::vector<std::weak_ptr<detail::Companion>> given_;
};

/// A companion that belongs to no interceptor, and so lasts as long as `result`, which nothing else holds yet. It may
/// be undefined. The second function finds the last such one, or gives null.
void attach_lasting_companion(const Tensor& result, Tensor companion);
const Tensor* find_lasting_companion(const Tensor& tensor);

}  // namespace reel
