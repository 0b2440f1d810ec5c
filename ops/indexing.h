// Writing through NumPy-style indices with `at`, and `repeat`. To read through such indices, use `x[...]`.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "reel/ops/operand.h"

#pragma GCC visibility push(default)

namespace reel {

/// The elements of a tensor that `at` has selected. Each method returns a copy of the whole tensor in which those
/// elements are changed. The value broadcasts to the shape of `x[indices]`, and is converted to the dtype of `x`.
class [[nodiscard]] IndexedTensor {
 public:
  IndexedTensor(Tensor x, std::vector<Index> indices) : x_(std::move(x)), indices_(std::move(indices)) {}

  /// Replaces the elements. At a repeated index the last value wins, and only that value gets a gradient.
  [[nodiscard]] Tensor set(Operand value) const;

  /// Combines the elements with the value. At a repeated index every value counts. In max and min, tied values share
  /// the gradient evenly.
  [[nodiscard]] Tensor add(Operand value) const;
  [[nodiscard]] Tensor max(Operand value) const;
  [[nodiscard]] Tensor min(Operand value) const;

 private:
  Tensor x_;
  std::vector<Index> indices_;
};

/// The elements of a Variable that `at` has selected. Each method is one atomic write. It happens in place if nothing
/// else holds the Variable's buffer.
class [[nodiscard]] IndexedVariable {
 public:
  IndexedVariable(const Variable& variable, std::vector<Index> indices)
      : variable_(variable), indices_(std::move(indices)) {}

  void assign(Operand value) const;
  void assign_add(Operand value) const;
  void assign_max(Operand value) const;

 private:
  Variable variable_;
  std::vector<Index> indices_;
};

/// Selects elements to write. `at(x, {rows, Slice(0, 2)}).set(0)` is NumPy's `x[rows, :2] = 0` on a copy of `x`. For a
/// Variable, `at(w, rows).assign(0)` writes in place.
IndexedTensor at(const Tensor& x, std::initializer_list<Index> indices);
IndexedTensor at(const Tensor& x, const Index& index);
IndexedVariable at(const Variable& x, std::initializer_list<Index> indices);
IndexedVariable at(const Variable& x, const Index& index);

/// `at`, for a list of indices that is built at run time.
IndexedTensor at(const Tensor& x, std::span<const Index> indices);
IndexedVariable at(const Variable& x, std::span<const Index> indices);

/// Repeats each slice along `axis` `count` times in a row. Without an axis, `x` is flattened first.
Tensor repeat(const Tensor& x, int64_t count, std::optional<int64_t> axis = {});

/// Repeats slice `i` `counts[i]` times. The result's shape depends on data, so trace and vmap refuse this form.
Tensor repeat(const Tensor& x, const Tensor& counts, std::optional<int64_t> axis = {});

}  // namespace reel

#pragma GCC visibility pop
