// The parameters of distributions and bijectors.
//
// An invalid parameter throws at once if the host can read it, as it can read a number or a tensor on the CPU. In a
// graph, under vmap and on a GPU, every result of its distribution becomes NaN instead, so that a sampler can reject
// the point.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <variant>

#include "reel/core/tensor.h"
#include "reel/core/variable.h"

namespace reel::prob::detail {
class Parameters;
class Placement;
struct Domain;
struct Resolved;
struct Signature;
}  // namespace reel::prob::detail

#pragma GCC visibility push(default)

namespace reel::prob {

/// A Tensor, a Variable or a number. A Variable is read at each use. A number takes the dtype and the device of the
/// tensors that it is combined with.
class Parameter {
 public:
  /// A parameter that is not given.
  Parameter() = default;
  Parameter(Tensor tensor) : value_(std::move(tensor)) {}
  Parameter(const Variable& variable) : value_(variable) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Parameter(T number) : value_(static_cast<double>(number)) {}

  bool given() const { return value_.index() != 0; }

 private:
  friend class detail::Parameters;
  std::variant<std::monostate, double, Tensor, Variable> value_;
};

/// While this object lives, invalid parameters on this thread give NaN instead of throwing, even in eager code.
class NanForInvalid {
 public:
  NanForInvalid();
  NanForInvalid(const NanForInvalid&) = delete;
  NanForInvalid& operator=(const NanForInvalid&) = delete;
  ~NanForInvalid();

 private:
  bool outer_;
};

}  // namespace reel::prob

#pragma GCC visibility pop

namespace reel::prob::detail {

/// The parameters of one distribution or bijector, checked against its signature.
class Parameters {
 public:
  using List = std::array<Parameter, 3>;
  Parameters(const Signature& signature, List list);

  const Parameter& operator[](size_t i) const { return list_[i]; }
  const Shape& batch_shape() const { return batch_shape_; }

  /// The length of the parameters that are vectors or matrices.
  int64_t length() const { return length_; }

  /// Returns `others` with these parameters' tensors added.
  Placement placed(Placement others) const;

  /// Whether the host can read parameter `i`, and finds all of it in `domain`.
  bool is_known_within(size_t i, const Domain& domain) const;

  /// Reads the current values. With `repair`, valid values replace the invalid ones.
  Resolved resolve(DType dtype, Device device, bool repair = false) const;

 private:
  const TensorSpec* spec(size_t i) const;
  Tensor read(size_t i, DType dtype, Device device) const;
  void find_shapes();

  // These return whether the parameters are known to be valid. They throw if one is known to be invalid, except under
  // NanForInvalid.
  bool check(size_t i) const;
  bool check_together() const;

  const Signature* signature_;
  List list_;
  Shape batch_shape_;
  int64_t length_ = 0;
  std::array<bool, 3> always_valid_{};
  bool always_valid_together_ = false;
};

}  // namespace reel::prob::detail
