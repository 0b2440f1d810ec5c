// The parameter type of elementwise ops.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>

#include "reel/core/scalar.h"
#include "reel/core/tensor.h"
#include "reel/core/variable.h"

#pragma GCC visibility push(default)

namespace reel {

/// An argument that may be a Tensor, a Variable or a C++ number. An Operand borrows a named tensor. It takes ownership
/// of a temporary tensor, whose buffer the result may then reuse. Use this type only for parameters.
class Operand {
 public:
  Operand(const Tensor& tensor) : borrowed_(&tensor) {}
  Operand(Tensor&& tensor) : owned_(std::move(tensor)) {}
  Operand(const Variable& variable) : owned_(variable.value()) {}
  Operand(Scalar number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}

  /// The C++ number, or nullopt if the operand is a tensor.
  const std::optional<Scalar>& number() const { return number_; }

  /// The tensor, which is undefined for a number.
  const Tensor& tensor() const { return borrowed_ ? *borrowed_ : owned_; }

  /// For the engine: whether the operand owns its handle to the tensor, so that no caller will use that handle again.
  bool is_temporary() const { return borrowed_ == nullptr; }

  DType dtype() const { return number_ ? number_->default_dtype() : tensor().dtype(); }
  DTypeKind kind() const { return number_ ? number_->kind() : kind_of(tensor().dtype()); }

  /// For the engine: makes the operand a tensor of `dtype`. A number goes to the device of `partner` if that is a
  /// tensor, and otherwise to the default device.
  void convert(DType dtype, const Tensor& partner = {}) {
    if (number_ || tensor().dtype() != dtype) replace_with(dtype, partner);
  }

 private:
  void replace_with(DType dtype, const Tensor& partner);

  const Tensor* borrowed_ = nullptr;
  Tensor owned_;
  std::optional<Scalar> number_;
};

}  // namespace reel

#pragma GCC visibility pop
