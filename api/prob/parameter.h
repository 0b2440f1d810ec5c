// The parameters of distributions and bijectors.
//
// An invalid one is an error at once if the host can read it: a number, or a tensor on the CPU. In a graph, under vmap
// and on a GPU it makes NaN of each result of its distribution instead, so that a sampler can reject the point.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>
#include <utility>
#include <variant>

#include "reel/core/tensor.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel::prob {
namespace detail {
class Parameters;
class Placement;
struct Domain;
struct Resolved;
struct Signature;
}  // namespace detail

/// A Tensor; a Variable, which is read at each use; or a number, which takes the dtype and the device of the tensors
/// that it meets.
class Parameter {
 public:
  /// One that is not given.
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

/// For this object's lifetime, invalid parameters on this thread give NaN in eager code too, and no error.
class NanForInvalid {
 public:
  NanForInvalid();
  NanForInvalid(const NanForInvalid&) = delete;
  NanForInvalid& operator=(const NanForInvalid&) = delete;
  ~NanForInvalid();

 private:
  bool outer_;
};

namespace detail {

/// The parameters of one distribution or bijector, checked against its signature.
class Parameters {
 public:
  using List = std::array<Parameter, 3>;
  Parameters(const Signature& signature, List list);

  const Parameter& operator[](size_t i) const { return list_[i]; }
  const Shape& batch_shape() const { return batch_shape_; }

  /// The length of the parameters that are vectors or matrices.
  int64_t length() const { return length_; }

  /// `others`, after these tensors have had their say.
  Placement placed(Placement others) const;

  /// Whether the host can read parameter `i`, and finds all of it in `domain`.
  bool is_known_within(size_t i, const Domain& domain) const;

  /// The present values. With `repair`, valid ones stand in for those that are not.
  Resolved resolve(DType dtype, Device device, bool repair = false) const;

 private:
  const TensorSpec* spec(size_t i) const;
  Tensor read(size_t i, DType dtype, Device device) const;
  void find_shapes();

  // These throw, or give whether the parameters are known to be valid.
  bool check(size_t i) const;
  bool check_together() const;

  const Signature* signature_;
  List list_;
  Shape batch_shape_;
  int64_t length_ = 0;
  std::array<bool, 3> always_valid_{};
  bool always_valid_together_ = false;
};

}  // namespace detail
}  // namespace reel::prob

#pragma GCC visibility pop
